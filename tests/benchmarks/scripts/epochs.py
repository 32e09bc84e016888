"""Print the median time of an epoch for two small models, the first epoch aside."""

import os
import statistics
import time

import keras
import numpy as np
from keras import layers

with np.load(os.environ["SM_CHANNEL_TRAIN"] + "/mnist.npz") as digits:
    images, labels = digits["x_train"][..., None].astype("float32") / 255, digits["y_train"]
MODELS = {
    "dense": ([layers.Flatten(), layers.Dense(128, activation="relu")], 30),
    "conv": ([layers.Conv2D(32, 3, activation="relu"), layers.MaxPool2D(), layers.Flatten()], 8),
}
for name, (body, epochs) in MODELS.items():
    model = keras.Sequential([keras.Input((28, 28, 1)), *body, layers.Dense(10)])
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    ends = []
    clock = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_, ends=ends: ends.append(time.perf_counter())
    )
    model.fit(images, labels, batch_size=64, epochs=epochs, callbacks=[clock], verbose=0)
    print(f"Epoch of {name}: {statistics.median(np.diff(ends))}")
print("Trained")
