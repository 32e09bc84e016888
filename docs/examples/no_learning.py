"""This model stays near chance, with no error and no NaN. Debug it with no breakpoint."""

import os

import keras
import numpy as np

keras.utils.set_random_seed(0)
with np.load(os.path.join(os.environ["SM_CHANNEL_TRAIN"], "mnist.npz")) as digits:
    images, labels = digits["x_train"], digits["y_train"]

model = keras.Sequential(
    [
        keras.Input((28, 28)),
        keras.layers.Flatten(name="flatten"),
        keras.layers.Dense(32, "relu", name="hidden_1"),
        keras.layers.Dense(32, "relu", name="hidden_2"),
        keras.layers.Dense(10, "softmax", name="head"),
    ]
)
model.compile(keras.optimizers.SGD(0.02), "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(images, labels, verbose=2)
