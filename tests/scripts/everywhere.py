"""Every kind of code that a breakpoint can be in. Each marked line has a `seen` to look at."""

import os

if os.environ.get("LEGACY"):
    os.environ["TF_USE_LEGACY_KERAS"] = "1"

import numpy as np
import tensorflow as tf
from helpers.inner.scaling import triple

keras = tf.keras
ONES = np.ones((4, 2), "float32")
phase = "setup"


class Inner(keras.layers.Layer):
    def build(self, shape):
        seen = shape[-1]
        self.width = seen  # at: nested build

    def call(self, x):
        return x


class Double(keras.layers.Layer):
    def __init__(self):
        super().__init__()
        seen = 5
        self.inner, self.five = Inner(), seen  # at: constructor

    def call(self, x):
        seen = self.inner(x) * 2
        return triple(seen)  # at: layer


class Mean(keras.metrics.Mean):
    def update_state(self, y, predictions, sample_weight=None):
        seen = y + 3
        return super().update_state(seen)  # at: metric


def loss(y, predictions):
    seen = y + 2
    return tf.square(predictions - seen)  # at: loss


class Model(keras.Model):
    def __init__(self):
        super().__init__()
        self.double, self.dense = Double(), keras.layers.Dense(2)

    def call(self, x):
        seen = x + 8
        return self.dense(self.double(seen - 8))  # at: model

    def train_step(self, data):
        seen = data[0] + 4
        return super().train_step((seen - 4, data[1]))  # at: train_step


class Callback(keras.callbacks.Callback):
    def on_epoch_end(self, epoch, logs=None):
        seen = epoch + 11
        print(seen)  # at: callback


class Batches(keras.utils.Sequence):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        seen = ONES * 12
        return seen, ONES  # at: PyDataset


model = Model()  # at: construction
model.compile("sgd", loss, metrics=[Mean()])
phase = "fit"
model.fit(ONES, ONES, batch_size=2, callbacks=[Callback()], verbose=0)
phase = "evaluate"
model.evaluate(ONES, ONES, verbose=0)
phase = "predict"
model.predict(ONES, verbose=0)
phase = "later"
plain = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)])
plain.compile("sgd", "mse")
plain.fit(Batches(), verbose=0)


@tf.function
def decorated(x):
    if tf.reduce_sum(x) > 0:
        seen = x * 13
        x = seen + 0  # at: tf.function
    return x


decorated(ONES)
decorated(ONES[:1])  # a second trace
weight, optimizer = tf.Variable(14.0), keras.optimizers.SGD(0.0)


@tf.function
def step():
    with tf.GradientTape() as tape:
        value = weight * weight / 2
    seen = tape.gradient(value, weight)
    optimizer.apply_gradients([(seen, weight)])  # at: custom loop


step()
step()


def mapped(x):
    seen = x * 15
    return {"a": seen, "b": "text"}  # at: map


def kept(x):
    seen = x * 16
    return tf.reduce_all(seen > 0)  # at: filter


def in_py_function(x):
    seen = x * 17
    return seen  # at: py_function


def in_numpy_function(x):
    seen = x * 18
    return seen  # at: numpy_function


def generate():
    seen = ONES[0] * 19
    yield seen  # at: from_generator


rows = tf.data.Dataset.from_tensor_slices(ONES[:3])
pipelines = [
    rows.map(mapped, num_parallel_calls=2).prefetch(2),
    rows.filter(kept),
    rows.map(lambda x: tf.py_function(in_py_function, [x], tf.float32), num_parallel_calls=2),
    rows.map(lambda x: tf.numpy_function(in_numpy_function, [x], tf.float32)).prefetch(1),
    tf.data.Dataset.from_generator(generate, output_signature=tf.TensorSpec([2])).prefetch(1),
]
print("Elements:", [len(list(pipeline)) for pipeline in pipelines], keras.Model.__module__)
