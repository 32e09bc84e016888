"""Train the models that a file describes, and print a digest of each."""

import json
import random
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from scenario import Apply, X, Y, digest, keras


class Counting(keras.layers.Layer):
    def __init__(self):
        super().__init__()
        self.calls, self.history = 0, []

    def call(self, x):
        self.calls += 1
        self.history.append(1)
        return x * self.calls / (len(self.history) + 1)


def probe(x):
    return x / 3  # at: layer


LAYERS = {
    "dense": lambda: keras.layers.Dense(2, "tanh"),
    "norm": keras.layers.BatchNormalization,
    "dropout": lambda: keras.layers.Dropout(0.3),
    "noise": lambda: Apply(lambda x: x + tf.random.normal(tf.shape(x))),
    "numpy": lambda: Apply(lambda x: x * np.float32(np.random.rand())),
    "counter": Counting,
    "branch": lambda: Apply(lambda x: tf.cond(tf.reduce_sum(x) > 0, lambda: x, lambda: -x / 7)),
}
MAPS = {
    "plain": lambda x: x / 7,
    "random": lambda x: x * random.random(),
    "noise": lambda x: x + tf.random.uniform([]),
}


def loss(truth, guess):
    return tf.reduce_mean(tf.square(truth - guess))  # at: loss


def train(layers, optimizer, loop, mapped, batch):
    def prepare(x, y):
        return MAPS[mapped](x), y  # at: map

    def step(x, y):
        with tf.GradientTape() as tape:
            value = loss(y, model(x, training=True))
        weights = model.trainable_weights
        updater.apply_gradients(zip(tape.gradient(value, weights), weights))  # noqa: B905
        return value  # at: step

    middle = [LAYERS[name]() for name in layers]
    model = keras.Sequential([keras.Input((2,)), *middle, Apply(probe), keras.layers.Dense(1)])
    updater = keras.optimizers.get(optimizer)
    data = tf.data.Dataset.from_tensor_slices((X, Y)).shuffle(12).batch(batch).map(prepare)
    if loop.startswith("fit"):
        model.compile(updater, loss, steps_per_execution=2 if loop == "fit in twos" else 1)
        checked = (X[:2], Y[:2]) if loop == "fit and validate" else None
        model.fit(data, epochs=2, validation_data=checked, shuffle=False, verbose=0)
    else:
        step = tf.function(step) if loop == "graph" else step
        for x, y in data.repeat(2):
            step(x, y)
    return digest(model.weights)


for number, description in enumerate(json.loads(Path(sys.argv[2]).read_text())):
    keras.utils.set_random_seed(number)
    print(f"Result of {number}: {train(**description)}")
