"""One blank image among the digits makes a NaN, late in the first epoch."""

import os

import keras
import numpy as np
import tensorflow as tf


class Standardize(keras.layers.Layer):
    def call(self, images):
        mean = tf.reduce_mean(images, axis=[1, 2], keepdims=True)
        deviation = tf.math.reduce_std(images, axis=[1, 2], keepdims=True)
        return (images - mean) / deviation


with np.load(os.path.join(os.environ["SM_CHANNEL_TRAIN"], "mnist.npz")) as digits:
    images, labels = digits["x_train"].astype("float32"), digits["y_train"]
images[3210] = 0
layers = [keras.Input((28, 28)), Standardize(), keras.layers.Flatten(), keras.layers.Dense(10)]
model = keras.Sequential(layers)
model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
model.fit(images, labels, batch_size=8, shuffle=False, verbose=2)
