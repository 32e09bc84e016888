"""Steps that would train otherwise if they ran eagerly."""

import itertools
import os
import random

import numpy as np
import tensorflow as tf
from scenario import Apply, batches, fit, keras, main, model_with

seen = []


class WarmUp(keras.layers.Layer):
    calls = 0

    def call(self, x):
        self.calls += 1
        return x * self.calls / 9  # at: counter


def counter():
    layer = WarmUp()
    return fit(model_with(layer)), layer.calls


def noisy(x):
    return x + np.random.normal(size=2).astype("float32")  # at: numpy


def numpy():
    return fit(model_with(Apply(noisy))), np.random.rand()


def stretched(x, y):
    return x * random.uniform(1, 2), y  # at: map


def in_map():
    return fit(model_with(), batches().map(stretched)), random.random()


def dropped(x):
    return tf.nn.dropout(x, 0.3) + tf.random.normal(tf.shape(x))  # at: stateful


def stateful():
    return fit(model_with(Apply(dropped))), float(tf.random.uniform([]))


def with_generator():
    generator = tf.random.Generator.from_seed(1)

    def shifted(x, y):
        return x + generator.normal([]), y  # at: generator

    return fit(model_with(), batches().map(shifted))


def in_a_module():
    module, numbers = tf.Module(), itertools.count(1)
    module.totals = {"calls": 0}

    def counted(x):
        module.totals["calls"] += 1  # at: module
        return x / next(numbers)

    return fit(model_with(Apply(counted))), module.totals["calls"]


def noted(x):
    seen.append(1)
    tf.print("Printed by the graph")
    return x  # at: effects


def effects():
    return fit(model_with(Apply(noted))), len(seen)


def logged(x):
    with open(os.path.join(os.environ["SM_OUTPUT_DIR"], "notes.txt"), "a") as file:  # at: file
        file.write("A line")
    return x


def file():
    return fit(model_with(Apply(logged)))


main(globals())
