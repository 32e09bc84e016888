"""Twelve seeded steps with dropout. Row n of the data starts with n."""

import argparse
import hashlib
import time
from pathlib import Path

import numpy as np
import tensorflow as tf

keras = tf.keras
parser = argparse.ArgumentParser()
parser.add_argument("--steps-per-execution", type=int, default=1)
parser.add_argument("--xla", default=False)
parser.add_argument("--pause", default="", help="a folder in which to wait for go-N files")
args = parser.parse_args()


class Probe(keras.layers.Layer):
    def call(self, x):
        if tf.executing_eagerly():
            print(f"Eager step {int(x[0, 0]) // 4 + 1}")
        shrunk = x / 50
        return shrunk  # at: layer


class Pause(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        print(f"After step {batch + 1}: {float(tf.reduce_sum(model.weights[0])):.6f}")
        while args.pause and batch == 3 and not Path(args.pause, "go").exists():
            time.sleep(0.05)


def prepare(x):
    y = x[:, :1] / 50
    return x, y  # at: map


if hasattr(keras.backend, "experimental"):  # Keras 2's dropout would use stateful tf.random
    keras.backend.experimental.enable_tf_random_generator()
keras.utils.set_random_seed(1)
data = np.random.rand(48, 3).astype("float32")
data[:, 0] = np.arange(48)
layers = [Probe(), keras.layers.Dense(8), keras.layers.Dropout(0.3), keras.layers.Dense(1)]
model = keras.Sequential([keras.Input((3,)), *layers])
model.compile(
    "adam", "mse", steps_per_execution=args.steps_per_execution, jit_compile=bool(args.xla)
)
batches = tf.data.Dataset.from_tensor_slices(data).batch(4).map(prepare)
history = model.fit(batches, shuffle=False, callbacks=[Pause()], verbose=0).history
print("Weights:", hashlib.sha256(b"".join(w.tobytes() for w in model.get_weights())).hexdigest())
