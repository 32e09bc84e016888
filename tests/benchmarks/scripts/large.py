"""Print the mean time of a step, the first three aside, and the peak memory, for one model.

A mean, as the recorder's snapshots come only now and then.
"""

import resource
import sys
import time

import keras
import numpy as np
import tensorflow as tf

KIND, BATCH, SECONDS = sys.argv[-1], 32, 15
ends = []


class Mark(keras.layers.Layer):
    def call(self, x):
        return x * 2  # in a layer


def note_end(*_, **__):
    ends.append(time.perf_counter())
    model.stop_training = len(ends) > 3 and ends[-1] - ends[2] > SECONDS


def train_eagerly():
    while not getattr(model, "stop_training", False):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(x) - y) ** 2)
        weights = model.trainable_weights
        for gradient, weight in zip(tape.gradient(loss, weights), weights, strict=True):
            weight.assign_sub(1e-4 * gradient)
        note_end()


if KIND in ("embedding", "frozen"):  # 45 M weights
    x = tf.random.uniform((BATCH, 4), maxval=450_000, dtype=tf.int32)
    table = keras.layers.Embedding(450_000, 100, trainable=KIND == "embedding")
    layers = [table, keras.layers.Flatten()]
else:
    width, depth = {"dense": (1095, 10), "pane": (2236, 10), "eager": (64, 1)}[KIND]  # 12 M, 50 M
    x = tf.ones((BATCH, width))
    layers = [keras.layers.Dense(width) for _ in range(depth)]
y = tf.zeros((BATCH, 1))
inputs = keras.Input(x.shape[1:], dtype=x.dtype.name)
model = keras.Sequential([inputs, *layers, Mark(), keras.layers.Dense(1)])
if KIND == "eager":
    train_eagerly()
else:
    model.compile(
        (keras.optimizers.SGD if KIND == "embedding" else keras.optimizers.Adam)(1e-6), "mse"
    )
    clock = keras.callbacks.LambdaCallback(on_train_batch_end=note_end)
    model.fit(tf.data.Dataset.from_tensors((x, y)).repeat(), callbacks=[clock], verbose=0)
print(f"Step: {np.mean(np.diff(ends[2:]))}")
print(f"Peak MB: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}")
print("Trained")
