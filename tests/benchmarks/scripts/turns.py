"""Train one model for ever, in turns with others, so that all meet the same noise.

After each turn, print the mean time of a step (for small dense, of an epoch) and the peak memory.
A mean, as the recorder's snapshots come only now and then.
"""

import argparse
import gc
import os
import resource
import time

import keras
import numpy as np
import tensorflow as tf

parser = argparse.ArgumentParser()
parser.add_argument("--kind")
parser.add_argument("--turn", type=int, default=0)
parser.add_argument("--turns", type=int, default=4)
args = parser.parse_known_args()[0]
KIND, BATCH, TURNS, TURN_SECONDS = args.kind, 32, args.turns, 2
ends, budgets = [], []


class Mark(keras.layers.Layer):
    def call(self, x):
        return x * 2  # in a layer


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def note_end(*_, **__):
    if not ends:
        budgets.extend(each for each in gc.get_objects() if type(each).__name__ == "Budget")
    ends.append(time.time())
    if since := (ends[-1] - args.turn * TURN_SECONDS) % (TURNS * TURN_SECONDS) // TURN_SECONDS:
        print("Turn:", (ends[-1] - ends[0]) / max(len(ends) - 1, 1), peak_megabytes())
        pause((TURNS - since) * TURN_SECONDS - ends[-1] % TURN_SECONDS)
        ends[:] = [time.time()]


def pause(seconds):
    """Snapshots and looks get a share of the elapsed time, and a pause must not earn them any."""
    time.sleep(seconds)
    for budget in budgets:
        budget._paid_until += seconds


def train_eagerly():
    while True:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(x) - y) ** 2)
        weights = model.trainable_weights
        for gradient, weight in zip(tape.gradient(loss, weights), weights, strict=True):
            weight.assign_sub(1e-4 * gradient)
        note_end()


def train_tiny_graph():
    weight, goal = tf.Variable(1.0), tf.constant(0.5)

    @tf.function
    def step(goal):
        with tf.GradientTape() as tape:
            loss = (weight - goal) ** 2 + 1
        weight.assign_sub(1e-3 * tape.gradient(loss, weight))
        return loss

    while True:
        for _ in range(100):
            step(goal)
        note_end()


def train_table():
    """256 MB, of which a step touches 64 rows."""
    table = tf.Variable(tf.zeros((2_000_000, 32)))

    @tf.function
    def step(ids):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((tf.gather(table, ids) - 1) ** 2)
        table.scatter_sub(tape.gradient(loss, table))
        return loss

    while True:
        for _ in range(100):
            step(tf.constant(np.random.randint(2_000_000, size=64)))
        note_end()


def train_on_digits(event, *body):
    with np.load(os.environ["SM_CHANNEL_TRAIN"] + "/mnist.npz") as digits:
        images, labels = digits["x_train"][..., None].astype("float32") / 255, digits["y_train"]
    small = keras.Sequential([keras.Input((28, 28, 1)), *body, Mark(), keras.layers.Dense(10)])
    small.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    clock = keras.callbacks.LambdaCallback(**{event: note_end})
    small.fit(images, labels, batch_size=64, epochs=10**6, callbacks=[clock], verbose=0)


if KIND == "tiny graph":
    train_tiny_graph()
if KIND == "table":
    train_table()
if KIND == "small dense":
    train_on_digits(
        "on_epoch_end", keras.layers.Flatten(), keras.layers.Dense(128, activation="relu")
    )
if KIND == "small conv":  # an epoch could outlast a turn
    convolution = keras.layers.Conv2D(32, 3, activation="relu")
    train_on_digits(
        "on_train_batch_end", convolution, keras.layers.MaxPool2D(), keras.layers.Flatten()
    )
if KIND in ("embedding", "frozen"):  # 45 M weights
    x = tf.random.uniform((BATCH, 4), maxval=450_000, dtype=tf.int32)
    table = keras.layers.Embedding(450_000, 100, trainable=KIND == "embedding")
    layers = [table, keras.layers.Flatten()]
else:
    width, depth = {"dense": (1095, 10), "pane": (2236, 10), "eager": (64, 1)}.get(
        KIND, (8, 1)
    )  # 12 M, 50 M
    x = tf.ones((BATCH, width))
    layers = [keras.layers.Dense(width) for _ in range(depth)]
y = tf.zeros((BATCH, 1))
inputs = keras.Input(x.shape[1:], dtype=x.dtype.name)
model = keras.Sequential([inputs, *layers, Mark(), keras.layers.Dense(1)])
if KIND == "eager":
    train_eagerly()
else:
    model.compile(
        (keras.optimizers.SGD if KIND == "embedding" else keras.optimizers.Adam)(1e-6),
        "mse",
        steps_per_execution=100 if KIND == "100 in a call" else 1,
    )
    clock = keras.callbacks.LambdaCallback(on_train_batch_end=note_end)
    model.fit(tf.data.Dataset.from_tensors((x, y)).repeat(), callbacks=[clock], verbose=0)
print("Trained")  # at the end
