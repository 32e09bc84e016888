"""Ways to make a NaN, and things that only look like one."""

import sys

import numpy as np
import tensorflow as tf

keras = tf.keras
X = np.arange(1, 25, dtype="float32").reshape(12, 2)  # three steps of four rows
Y = np.ones((12, 1), "float32")


class Apply(keras.layers.Layer):
    def __init__(self, function, **options):
        super().__init__(name="suspect", **options)
        self.function = function

    def call(self, x):
        return self.function(x)


def fit(*layers, x=X, loss="mse", optimizer="adam", **options):
    model = keras.Sequential([keras.Input((2,)), *layers, keras.layers.Dense(1, dtype="float32")])
    model.compile(optimizer, loss, **options)
    model.fit(x, Y, batch_size=4, shuffle=False, verbose=0)  # at: input
    return model


def logarithm(x):
    margin = 12 - x
    return tf.math.log(margin + 0.5)  # at: forward


def forward():
    fit(Apply(logarithm), keras.layers.Dropout(0.5))


def several_steps_per_call():
    fit(Apply(logarithm), steps_per_execution=3)


def length(x):
    return tf.sqrt(tf.square(x))  # at: gradient


def gradient():
    x = X.copy()
    x[9] = 0
    fit(keras.layers.Dense(2, use_bias=False), Apply(length), x=x)


def exponential(y, predictions):
    return tf.exp(y * 100) + predictions  # at: infinite loss


def infinite_loss():
    fit(loss=exponential)


def first_use(x):
    return x * 2


def bad_input():
    x = X.copy()
    x[6, 1] = np.nan
    fit(Apply(first_use), x=x)


def irreproducible():
    calls = []

    def once(x):
        calls.append(x)
        return x * (np.nan if len(calls) == 2 else 1)

    def flaky(x):
        return tf.ensure_shape(tf.numpy_function(once, [x], tf.float32), x.shape)

    model = keras.Sequential([keras.Input((2,)), Apply(flaky), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    model.fit(X, Y, batch_size=4, verbose=0)  # at: irreproducible


def loop(decorate, function, x=X):
    weight, optimizer = tf.Variable([1.0, 1.0], name="w"), keras.optimizers.SGD(1e-6)

    def step(rows):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(function(rows * weight))
        optimizer.apply_gradients([(tape.gradient(loss, weight), weight)])
        return loss

    step = decorate(step)
    for rows in tf.data.Dataset.from_tensor_slices(x).batch(4):
        step(rows)


def graph_loop():
    loop(tf.function, logarithm)


def eager_loop():
    loop(lambda step: step, logarithm)


def eager_loop_gradient():
    loop(lambda step: step, length, X - 9)


def own_batch(is_argument=False):
    weight = tf.Variable([1.0, 1.0])

    @tf.function
    def step(given):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(logarithm(next(given if is_argument else batches) * weight))
        weight.assign_sub(1e-6 * tape.gradient(loss, weight))
        return loss

    batches = iter(tf.data.Dataset.from_tensor_slices(X).batch(4))
    for _ in range(3):
        step(batches if is_argument else None)  # at: own batch


def iterator_argument():
    own_batch(is_argument=True)


def mask():
    fit(keras.layers.Dense(2), Apply(lambda x: tf.nn.softmax(x + [0, -np.inf])))
    loop(lambda step: step, lambda x: tf.nn.softmax(x + [0, -np.inf]))


def loss_scaling():
    scaled = keras.mixed_precision.LossScaleOptimizer(keras.optimizers.SGD(), initial_scale=2.0**40)
    model = fit(keras.layers.Dense(2, dtype="mixed_float16"), optimizer=scaled)
    scale = getattr(model.optimizer, "dynamic_scale", None)
    assert float(model.optimizer.loss_scale if scale is None else scale) < 2.0**40  # it overflowed


keras.utils.set_random_seed(0)  # Dropout could drop every NaN of a step
globals()[sys.argv[2]]()
