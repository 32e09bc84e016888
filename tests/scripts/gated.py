"""Programs on which a gate could pass unseeing, or fail for nothing."""

import subprocess
import sys

import numpy as np
import tensorflow as tf
from programs import AMOUNT, YES, L, X, fit, keras, mlp


class Notifying(L.Layer):
    def call(self, x):
        subprocess.call([sys.executable, "-c", "print('Notified')"])  # at: process
        return x


def unexaminable():
    fit(mlp(Notifying(), L.Dense(1)), "mse", X, AMOUNT)


def one_of_two():
    unexaminable()
    fit(mlp(L.Dense(1)), "mse", X, AMOUNT)


def python_metric():
    def hits(labels, scores):
        same = tf.numpy_function(lambda a, b: np.float32(a == b), [labels, scores], "float32")
        return tf.reshape(same, [-1])

    fit(mlp(L.Dense(1, "softmax")), "binary_crossentropy", X, YES, metrics=[hits])


def search_then_fault():
    for rate in (100.0, 0.01):
        model = fit(mlp(L.Dense(1)), "mse", X, AMOUNT, keras.optimizers.SGD(rate))
        model.evaluate(X, AMOUNT, verbose=0)
    root = L.Lambda(lambda x: tf.sqrt(x - 2))  # at: root
    fit(mlp(root, L.Dense(1)), "mse", X, AMOUNT)
    print("The end")


def search_line(wrap=lambda function: function, backs_off=True):
    weight = tf.Variable(0.0)

    @wrap
    def try_out(value):
        weight.assign(value)
        with tf.GradientTape() as tape:
            loss = tf.exp(weight**2)  # at: overflow
        return loss, tape.gradient(loss, weight)

    for value in (1.0, 40.0, 20.0, 0.5 if backs_off else 10.0):
        try_out(tf.constant(value))


def search_line_in_a_graph():
    search_line(tf.function)


def never_backs_off():
    search_line(tf.function, backs_off=False)


def hopeless():
    fit(mlp(L.Lambda(tf.math.log), L.Dense(1)), "mse", X, AMOUNT, epochs=10**6)


keras.utils.set_random_seed(0)
globals()[sys.argv[2]]()
