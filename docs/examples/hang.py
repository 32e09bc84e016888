"""A loader thread dies at a damaged shard, and training waits for its next batch for ever."""

import queue
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tensorflow as tf

shards = [np.random.default_rng(n).normal(size=(32, 5)).astype("float32") for n in range(50)]
shards[40] = shards[40][:, :3]
ready = queue.Queue(4)


def load():
    for shard in shards:
        ready.put((shard[:, :4], shard[:, 4]))


def batches():
    while True:
        yield ready.get()


pool = ThreadPoolExecutor()
pool.submit(load)
shapes = tf.TensorSpec((32, 4)), tf.TensorSpec((32,))
model = tf.keras.Sequential([tf.keras.Input((4,)), tf.keras.layers.Dense(1)])
model.compile("adam", "mse")
data = tf.data.Dataset.from_generator(batches, output_signature=shapes)
model.fit(data, steps_per_epoch=50, verbose=2)
