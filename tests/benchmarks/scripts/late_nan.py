"""A small network on the digits, whose batch at step `--bad` makes a NaN."""

import argparse
import os

import keras
import numpy as np
import tensorflow as tf

parser = argparse.ArgumentParser()
parser.add_argument("--bad", type=int)
BAD = parser.parse_known_args()[0].bad


class Logarithm(keras.layers.Layer):
    def call(self, pixels):
        return tf.math.log(pixels + 1)  # in a layer


with np.load(os.environ["SM_CHANNEL_TRAIN"] + "/mnist.npz") as digits:
    images, labels = digits["x_train"][..., None].astype("float32") / 255, digits["y_train"]
data = tf.data.Dataset.from_tensor_slices((images, labels)).repeat().batch(32).enumerate(1)
data = data.map(lambda step, batch: (batch[0] - 2 * tf.cast(step == BAD, tf.float32), batch[1]))
layers = keras.layers
body = [layers.Conv2D(8, 5, strides=2), layers.Flatten(), layers.Dense(64, activation="gelu")]
model = keras.Sequential([keras.Input((28, 28, 1)), Logarithm(), *body, layers.Dense(10)])
model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
model.fit(data.take(BAD + 10), shuffle=False, verbose=0)
