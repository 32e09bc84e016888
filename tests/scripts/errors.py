"""Ways to fail. In each, the user's deepest frame has `culprit`."""

import sys

import numpy as np
import tensorflow as tf

keras = tf.keras
rows = tf.data.Dataset.range(5)


class Picky(keras.layers.Layer):
    def call(self, x):
        culprit = tf.cast(x[0, 0], tf.int32)
        return x * tf.gather([1.0, 2.0, 3.0], culprit)  # at: layer


def layer():
    x = np.arange(4, dtype="float32").reshape(4, 1)
    model = keras.Sequential([keras.Input((1,)), Picky(), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    model.fit(x, x, batch_size=1, shuffle=False, verbose=0)


class Broken(keras.layers.Layer):
    def call(self, x):
        culprit = 3
        return x * [1, 2][culprit]  # at: filtered


def filtered():
    Broken()(tf.ones((1, 1)))


def look_up(culprit):
    return tf.gather([1, 2, 3], culprit)  # at: mapped


def mapped():
    list(rows.map(look_up, num_parallel_calls=2).prefetch(1))


def generate():
    for culprit in range(5):
        yield 1 / (3 - culprit)  # at: generator


def generator():
    list(tf.data.Dataset.from_generator(generate, output_signature=tf.TensorSpec([])))


globals()[sys.argv[2]]()
