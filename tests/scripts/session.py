"""Three steps of tf.compat.v1 code. The third makes a NaN."""

import tensorflow.compat.v1 as tf

tf.disable_eager_execution()


def build(x):
    weight = tf.get_variable("weight", initializer=1.0)
    scaled = weight * x
    loss = tf.reduce_mean(tf.log(scaled))  # at: loss
    return loss, tf.train.GradientDescentOptimizer(0.0).minimize(loss)


x = tf.placeholder(tf.float32, [None])
loss, update = build(x)
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for value in (4.0, 2.0, -1.0):
        print("Loss:", session.run([loss, update], {x: [value]})[0])
