"""Put breakpoints in `add_noise` and `prepare`, which run on TensorFlow's own threads."""

import keras
import numpy as np
import tensorflow as tf


def add_noise(row: tf.Tensor) -> np.ndarray:
    noise = np.random.normal(scale=0.01, size=row.shape).astype("float32")
    return row.numpy() + noise


def prepare(row: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    noisy = tf.ensure_shape(tf.py_function(add_noise, [row], tf.float32), [4])
    return noisy, tf.reduce_sum(row)


rows = tf.data.Dataset.from_tensor_slices(np.random.rand(32, 4).astype("float32"))
batches = rows.map(prepare, num_parallel_calls=2).batch(8).prefetch(1)
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
model.compile("adam", "mse")
model.fit(batches, shuffle=False, verbose=2)
