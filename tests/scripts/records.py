"""Errors that come from one record, and stops in a model of stock layers."""

import os
import sys

import numpy as np
import tensorflow as tf
from programs import AMOUNT, CLASS, SPARSE, WORDS, L, X, batches, fit, keras, loop, mlp, mse, net

FOLDER = os.environ["SM_MODEL_DIR"]


def pictures(odd):
    for number in range(40):
        good = tf.io.encode_png(tf.zeros((8, 8, 3), "uint8"))
        tf.io.write_file(f"{FOLDER}/{'ab'[number % 2]}/{number}.png", odd if number == 21 else good)
    return tf.data.Dataset.list_files(f"{FOLDER}/*/*.png", seed=1)


def train_on(data, shape=(8, 8, 3)):
    net_ = net(L.Flatten(), L.Dense(1), shape=shape)
    net_.compile("sgd", "mse")
    net_.fit(data, verbose=0)  # at: train_on


def load(path):
    picture = tf.io.decode_jpeg(tf.io.read_file(path))  # at: broken_image
    return tf.cast(picture, "float32") / 255, 1.0  # at: grey_image


def broken_image():
    train_on(pictures("<html>").map(load, tf.data.AUTOTUNE).batch(8).prefetch(2))


def grey_image():
    train_on(pictures(tf.io.encode_png(tf.zeros((8, 8, 1), "uint8"))).map(load).batch(8))


def broken_folder():
    pictures("<html>")
    data = keras.utils.image_dataset_from_directory(FOLDER, image_size=(8, 8), batch_size=8)
    train_on(data.map(lambda x, y: (x / 255, y)))


def other_size():
    def parse(record):
        row = tf.reshape(tf.io.decode_raw(record, "float32"), [6])  # at: other_size
        return row, 1.0

    os.makedirs(FOLDER, exist_ok=True)
    with tf.io.TFRecordWriter(path := f"{FOLDER}/rows.tfrecord") as writer:
        for number, row in enumerate(X):
            writer.write(row[: 5 if number == 130 else 6].tobytes())
    train_on(tf.data.TFRecordDataset([path]).shuffle(50).map(parse).batch(8), (6,))


def label():
    labels = np.where(np.arange(384) == 41, 3, CLASS)
    data = tf.data.Dataset.from_tensor_slices((X, labels)).shuffle(384).batch(32)
    model = mlp(L.Dense(3, "softmax", name="head"))
    model.compile("adam", SPARSE)
    model.fit(data, verbose=0)  # at: label


def token():
    words, model = WORDS.copy(), net(L.Embedding(50, 2), L.Flatten(), L.Dense(1), shape=(5,))
    words[141, 3] = 50

    def loss(x, y):
        return mse(model(x), y)  # at: token

    loop(loss, model.weights, batches(words, AMOUNT), graph=False)


def short_batch():
    def pool(x):
        return tf.reduce_sum(tf.reshape(x, (32, -1)), 1, keepdims=True)  # at: short_batch

    fit(mlp(L.Lambda(pool, (1,))), "mse", X[:80], AMOUNT[:80])


def no_gradients():
    def miscount(truth, guess):
        return tf.abs(truth - tf.round(guess))  # at: no_gradients

    fit(mlp(L.Dense(1)), miscount, X, AMOUNT)


def stock():
    layers = L.Dense(4, "relu", name="body", trainable=False), L.Dense(1, name="head")
    rate = keras.optimizers.schedules.ExponentialDecay(0.1, 1, 0.5)
    model = net(*layers)
    model.compile(keras.optimizers.SGD(rate), "mse")
    model.fit(X, AMOUNT, shuffle=False, verbose=0)  # at: stock


def diverges():
    model = mlp(L.Dense(1))
    model.compile(keras.optimizers.SGD(2.0), "mse")
    model.fit(X, AMOUNT, verbose=0)  # at: diverges


keras.utils.set_random_seed(0)
globals()[sys.argv[2]]()
