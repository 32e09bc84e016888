"""Uses of a pipeline that look into its functions, where the hook has put a switch."""

import os

import tensorflow as tf

FOLDER = os.environ["SM_MODEL_DIR"]


def double(x):
    return x * 2  # here


def listed(dataset):
    return [element.numpy().tolist() for element in dataset]


numbers = tf.data.Dataset.range(4).map(double)
iterator = iter(numbers)
next(iterator)
checkpoint = tf.train.Checkpoint(iterator=iterator)
saved = checkpoint.save(f"{FOLDER}/checkpoint")
next(iterator)
checkpoint.restore(saved)
assert next(iterator) == 2

numbers.save(f"{FOLDER}/saved")
for copy in (tf.data.Dataset.load(f"{FOLDER}/saved"), numbers.snapshot(f"{FOLDER}/snapshot")):
    assert listed(copy) == [0, 2, 4, 6]

strategy = tf.distribute.MirroredStrategy()
assert listed(strategy.experimental_distribute_dataset(numbers.batch(2))) == [[0, 2], [4, 6]]
with strategy.scope():
    model = tf.keras.Sequential([tf.keras.Input((1,)), tf.keras.layers.Dense(1)])
    model.compile("sgd", "mse")
model.fit(numbers.map(lambda x: (tf.cast([x], tf.float32), 1.0)).batch(2), verbose=0)
print("All as without a debugger")
