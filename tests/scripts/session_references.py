"""Reference variables, which an update overwrites in place. The second step takes log(0)."""

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()
x = tf.placeholder(tf.float32, [1, 1, 1, 1])
kernel = tf.Variable(np.ones((1, 1, 1, 1), "float32"))
loss = tf.reduce_sum(tf.log(tf.nn.conv2d(x, kernel, 1, "SAME")))  # at: loss
update = tf.train.AdamOptimizer().minimize(loss)
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for value in (1.0, 0.0):
        session.run(update, {x: np.full(x.shape, value)})
