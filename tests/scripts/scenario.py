"""What the scripts of several scenarios share."""

import hashlib
import sys

import numpy as np
import tensorflow as tf

keras = tf.keras
X = np.arange(1, 25, dtype="float32").reshape(12, 2) / 10  # three steps of four rows
Y = np.ones((12, 1), "float32")


class Apply(keras.layers.Layer):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def call(self, x):
        return self.function(x)

    def compute_output_shape(self, shape):
        return shape


def model_with(*layers, optimizer="sgd", loss="mse"):
    dense = [keras.layers.Dense(2, name="first"), keras.layers.Dense(1, name="last")]
    model = keras.Sequential([keras.Input((2,)), dense[0], *layers, dense[1]], name="net")
    model.compile(optimizer, loss)
    return model


def batches(x=X):
    return tf.data.Dataset.from_tensor_slices((x, Y)).batch(4)


def fit(model, data=None, **options):
    model.fit(batches() if data is None else data, shuffle=False, verbose=0, **options)
    return digest(model.weights)


def digest(weights):
    return hashlib.sha256(b"".join(weight.numpy().tobytes() for weight in weights)).hexdigest()[:12]


def main(functions):
    for name in sys.argv[2].split(","):
        keras.utils.set_random_seed(0)
        print(f"Result of {name}: {functions[name]()}")
