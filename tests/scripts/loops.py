"""Training loops whose iterations take more than one gradient."""

import numpy as np
import tensorflow as tf
from scenario import main

maker, critic = tf.Variable(1.0), tf.Variable(1.0)


def improve(weight):
    with tf.GradientTape() as tape:
        loss = tf.square(maker * critic - 2)
    weight.assign_sub(0.01 * tape.gradient(loss, weight))


def several_tapes():
    for iteration in range(1, 5):
        with tf.GradientTape() as tape:
            loss = tf.square(maker - iteration)  # at: tapes
        maker.assign_sub(0.01 * tape.gradient(loss, maker))
        improve(critic)
        with tf.GradientTape() as tape:
            tape.watch(loss)
            saliency = loss * loss
        tape.gradient(saliency, loss)


improve_critic, improve_maker = tf.function(improve), tf.function(improve)


def inner_loop():
    for iteration in range(1, 5):
        for _ in range(3):
            improve_critic(critic)
        improve_maker(maker)
        print(iteration)  # at: inner


@tf.function
def without_a_tape(x):
    maker.assign_sub(0.1 * tf.gradients(tf.sqrt(maker * x), maker)[0])


def no_tape():
    for x in (1.0, -1.0):
        without_a_tape(tf.constant(x))


def no_step():
    maker.assign(np.nan)


def late_damage(width):
    """The loss stays finite, as the damaged row is not read again."""
    table, rate = tf.Variable(tf.ones((40, width)), name="table"), tf.Variable(0.0, False)

    @tf.function
    def step(row):
        with tf.GradientTape() as tape:
            scaled = tf.gather(table, [row]) * tf.abs(rate - 0.25)
            loss = tf.reduce_mean(tf.sqrt(scaled))  # at: late
        table.scatter_sub(tape.gradient(loss, table))
        return loss

    for row in range(40):
        rate.assign_add(1 / 128)  # 0.25 in step 32
        step(tf.constant(row))


def in_memory():
    late_damage(10_000)


def on_disk():
    late_damage(250_000)


main(globals())
