"""MirroredStrategy on two logical CPUs, in place of two GPUs. Row 7 makes a NaN."""

import numpy as np
import tensorflow as tf

[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)


class Logarithm(tf.keras.layers.Layer):
    def call(self, x):
        margin = 6.5 - x  # at: layer
        return tf.math.log(margin)  # at: nan


with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
    model = tf.keras.Sequential([tf.keras.Input((1,)), Logarithm(), tf.keras.layers.Dense(1)])
    model.compile("adam", "mse")
rows = np.arange(8, dtype="float32")[:, None]
model.fit(rows, rows, batch_size=4, shuffle=False, verbose=0)
