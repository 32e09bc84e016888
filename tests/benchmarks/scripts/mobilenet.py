"""Two steps of MobileNetV3-Small. Nearly all of the time goes into building and tracing."""

import keras
import numpy as np


def loss(truth, guess):
    return keras.losses.sparse_categorical_crossentropy(truth, guess)  # in the loss


model = keras.applications.MobileNetV3Small((64, 64, 3), weights=None, classes=10)
model.compile("adam", loss)
model.fit(np.ones((16, 64, 64, 3), "float32"), np.zeros(16), batch_size=8, verbose=0)
print("Trained")
