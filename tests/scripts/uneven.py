"""Five batches for two hosts. First one host pauses between two phases, which is sound."""

import os
import time

import tensorflow as tf

rank = int(os.environ["SM_CURRENT_HOST_RANK"])
strategy = tf.distribute.MultiWorkerMirroredStrategy()
with strategy.scope():
    weight = tf.Variable(1.0, aggregation=tf.VariableAggregation.MEAN)


def learn(x):
    with tf.GradientTape() as tape:
        loss = tf.square(weight * x - 1)
    weight.assign_sub(0.01 * tape.gradient(loss, weight))


step = tf.function(lambda x: strategy.run(learn, args=(x,)))
for x in tf.range(2.0):
    step(x)
time.sleep(4 * rank)  # as if it saved
for x in tf.range(5.0)[rank::2]:  # at: shard
    step(x)
time.sleep(100)
