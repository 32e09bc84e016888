"""For TensorFlow 2.15. A breakpoint in `model_fn` stops at each step, with NumPy values."""

import argparse
import os

import numpy as np
import tensorflow as tf


def input_fn() -> tf.data.Dataset:
    x = np.arange(1, 9, dtype="float32").reshape(8, 1)
    return tf.data.Dataset.from_tensor_slices((x, np.log(2 * x))).batch(2)


def model_fn(features: tf.Tensor, labels: tf.Tensor, mode: str) -> object:
    slope = tf.compat.v1.get_variable("slope", initializer=1.0)
    predictions = tf.math.log(slope * features + args.shift)
    loss = tf.reduce_mean(tf.square(predictions - labels))
    optimizer = tf.compat.v1.train.GradientDescentOptimizer(0.1)
    update = optimizer.minimize(loss, tf.compat.v1.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=update)


parser = argparse.ArgumentParser()
parser.add_argument("--shift", type=float, default=0, help="-5 makes a NaN")
args, _ = parser.parse_known_args()
tf.estimator.Estimator(model_fn, os.environ["SM_MODEL_DIR"]).train(input_fn)
