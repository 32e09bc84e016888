"""Sound code that does not take well to an eager run, or to a debugger."""

import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import tensorflow as tf
from scenario import Apply, fit, keras, main, model_with

if port := os.environ.get("TFSM_DEBUG_PORT"):
    import pydevd_pycharm

    pydevd_pycharm.settrace("127.0.0.1", port=int(port), suspend=False)


def centred(row):
    return row - tf.reduce_mean(row)  # at: row


def vectorized():
    return fit(model_with(Apply(lambda x: tf.vectorized_map(centred, x))))


def vectorized_nan():
    def rooted(x):
        return tf.sqrt(tf.vectorized_map(centred, x))  # at: root

    fit(model_with(Apply(rooted)))


def jacobian():
    @tf.function
    def slopes(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x * x
        return tape.jacobian(y, x)  # at: jacobian

    return slopes(tf.constant([1.0, 2.0])).numpy().tolist()


def threads():
    def approach(goal):
        weight = tf.Variable(0.0)
        for _ in range(40):
            with tf.GradientTape() as tape:
                loss = tf.square(weight - goal)
            weight.assign_sub(0.25 * tape.gradient(loss, weight))
        return round(float(weight))

    with ThreadPoolExecutor(3) as pool:
        return list(pool.map(approach, [1.0, 2.0, 3.0]))


def named(x):
    assert x.op.type  # at: graph only
    return x * 2  # at: beyond


def graph_only():
    return fit(model_with(Apply(named)))


def graph_only_nan():
    fit(model_with(Apply(named), Apply(lambda x: tf.sqrt(-1 - x * x))))


def plain(x):
    return x * 3  # at: replica


def two_strategies():
    [cpu] = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    digests = []
    for _ in range(2):
        with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
            digests.append(fit(model_with(Apply(plain))))
    return digests


def cube(number):
    return number**3  # at: worker


def fork(method="fork"):
    with multiprocessing.get_context(method).Pool(2) as pool:
        return pool.map(cube, range(4))


def spawn():
    return fork("spawn")


def unread():
    def halve(number):
        return number // 2  # at: unread

    tf.data.Dataset.range(3).map(halve)


def untraceable():
    def loss(truth, guess):
        miss = truth - guess  # at: above
        return miss.no_such_thing

    fit(model_with(loss=loss))


def clipped(weight):
    return tf.clip_by_value(weight, -9, 9)  # at: constraint


def bent(x):
    return tf.tanh(x)  # at: activation


@tf.custom_gradient
def damped(x):
    def backward(slope):
        return slope / 2  # at: gradient

    return x, backward


class Decay(keras.optimizers.schedules.LearningRateSchedule):
    def __call__(self, step):
        return 0.1 / tf.cast(step + 1, "float32")  # at: schedule


def inside_stock_code():
    dense = keras.layers.Dense(2, bent, kernel_constraint=clipped)
    inner = keras.Sequential([dense, keras.layers.Lambda(damped)])
    return fit(model_with(inner, optimizer=keras.optimizers.SGD(Decay())))


if __name__ == "__main__":
    main(globals())
