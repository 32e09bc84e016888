"""This model's weights turn NaN, though its loss is finite. Debug it with no breakpoint."""

import keras
import numpy as np
import tensorflow as tf


class Length(keras.layers.Layer):
    def call(self, vectors: tf.Tensor) -> tf.Tensor:
        squares = tf.reduce_sum(tf.square(vectors), axis=1, keepdims=True)
        return tf.sqrt(squares)


keras.utils.set_random_seed(0)
points = np.random.rand(128, 3).astype("float32")
points[70] = 0  # sqrt is fine at 0, but its slope is not
model = keras.Sequential(
    [keras.Input((3,)), keras.layers.Dense(3, use_bias=False), Length(name="length")]
)
model.compile("sgd", "mse")
model.fit(points, np.ones(128), batch_size=16, shuffle=False, verbose=2)
