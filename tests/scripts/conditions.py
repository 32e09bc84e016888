"""Steps of each kind, which count how often their Python runs."""

import tensorflow as tf
from scenario import Apply, X, batches, fit, main, model_with


def double(x):
    if tf.executing_eagerly():
        print("<eager>")
    return x * 2  # at: layer


def in_fit():
    print("Before")  # at: before
    return fit(model_with(Apply(double)), epochs=3)


def in_a_loop():
    model = model_with(Apply(double))
    for x in [X] * 9:
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(model(x))
        tape.gradient(loss, model.trainable_weights)


def in_a_map():
    weight, in_order = tf.Variable(1.0), tf.data.Options()
    in_order.autotune.enabled = False  # or it reads ahead of the steps
    for x in tf.data.Dataset.from_tensor_slices(X[:9]).map(double).with_options(in_order):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(weight * x)
        tape.gradient(loss, weight)


def in_a_lambda():
    scaled = batches().map(lambda x, y: (x / 2, y))  # at: lambda
    return len(list(scaled))


main(globals())
