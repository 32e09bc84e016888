"""Short runs, each of which prints a few figures."""

import os
import resource
import sys
import time

import keras
import numpy as np
import tensorflow as tf


def figure(name, value):
    print(f"Figure: {name}: {value}", flush=True)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def start():
    """From the call of fit(), so with its tracing and the rules' first run of a step."""
    with np.load(os.environ["SM_CHANNEL_TRAIN"] + "/mnist.npz") as digits:
        images, labels = digits["x_train"].reshape(-1, 784) / np.float32(255), digits["y_train"]
    layers = [keras.layers.Dense(128, "relu"), keras.layers.Dense(10, "softmax")]
    model = keras.Sequential([keras.Input((784,)), *layers])
    model.compile("adam", "sparse_categorical_crossentropy")
    steps = []
    clock = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda *_, **__: steps.append(time.perf_counter())
    )
    began = time.perf_counter()
    model.fit(images, labels, batch_size=64, callbacks=[clock], verbose=0)
    figure("the first 50 steps", steps[49] - began)


def views():
    """Each batch is a small crop of a volume of 8 MB."""
    model = keras.Sequential([keras.Input((16, 16)), keras.layers.Flatten(), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    for _ in range(200):
        volume = np.full((128, 128, 128), 0.01, "float32")
        model.train_on_batch(volume[:16, :16, :16], np.zeros((16, 1)))
    figure("views, MB", peak_megabytes())


def search():
    rows = np.random.rand(64, 500).astype("float32")
    for _ in range(50):
        keras.backend.clear_session()
        layers = [keras.layers.Dense(1000, "relu"), keras.layers.Dense(1)]
        model = keras.Sequential([keras.Input((500,)), *layers])
        model.compile(keras.optimizers.SGD(1e-4, momentum=0.9), "mse")
        model.fit(rows, rows[:, 0], verbose=0)
    figure("50 models, MB", peak_megabytes())


def failure():
    """12 M weights meet a NaN at step 300."""
    layers = [keras.layers.Dense(1095) for _ in range(10)]
    model = keras.Sequential([keras.Input((1095,)), *layers, keras.layers.Dense(1)])
    model.compile(keras.optimizers.Adam(1e-6), "mse")
    rows = tf.data.Dataset.range(1, 303).map(
        lambda n: (tf.ones((32, 1095)) / tf.cast(n != 300, "float32"), tf.zeros((32, 1)))
    )
    ends = []
    clock = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda *_, **__: ends.append(time.time())
    )
    model.fit(rows, callbacks=[clock], shuffle=False, verbose=0)
    figure("the pause at a failure", ends[299] - ends[298])
    print("Ended at", time.time())


globals()[sys.argv[-1]]()
print("Trained")  # at the end
