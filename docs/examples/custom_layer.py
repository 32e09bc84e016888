"""Put a breakpoint in `Gate.call`: it stops at every step, with that step's numbers."""

import keras
import numpy as np


class Gate(keras.layers.Layer):
    def build(self, shape: tuple[int, ...]) -> None:
        self.weight = self.add_weight(shape=(shape[-1],), initializer="zeros", name="gate")

    def call(self, inputs: keras.KerasTensor) -> keras.KerasTensor:
        openness = keras.ops.sigmoid(self.weight)
        return inputs * openness


keras.utils.set_random_seed(0)
features = np.random.rand(64, 4).astype("float32")
model = keras.Sequential([keras.Input((4,)), Gate(), keras.layers.Dense(1)])
model.compile("adam", "mse")
model.fit(features, features[:, :1], batch_size=16, epochs=2, verbose=2)
