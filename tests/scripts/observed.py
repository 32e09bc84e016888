"""What the programs of the differential test are made of, and what is compared after each."""

import functools
import hashlib
import random
import re
from collections import Counter
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.lite.python import schema_py_generated as tflite

keras = tf.keras
IS_KERAS_3 = hasattr(keras, "ops")
X = np.random.RandomState(0).normal(size=(10, 3)).astype("float32")  # the third batch is short
Y = X[:, :1] - X[:, 1:2]
BATCH = 4
# The others hold a time, an address or a counter, so only their names are compared.
REPEATABLE = (".txt", ".csv", ".h5", ".index")


class Marked(keras.layers.Layer):
    """Under Debug, each step stops here."""

    def __init__(self, function=tf.identity, **options):
        super().__init__(**options)
        self.function = function

    def call(self, x):
        return self.function(x)  # at: layer

    def compute_output_shape(self, shape):
        return shape


class Rows(keras.utils.Sequence):
    """Keras 3 calls it PyDataset."""

    def __len__(self):
        return 3

    def __getitem__(self, number):
        rows = slice(number * BATCH, (number + 1) * BATCH)
        return X[rows], Y[rows]


def network(*layers, kind=keras.Sequential):
    return kind([keras.Input((3,)), *(layers or [Marked()]), keras.layers.Dense(1)])


def compiled(*layers, optimizer="sgd", loss="mse", kind=keras.Sequential, **options):
    model = network(*layers, kind=kind)
    model.compile(optimizer, loss, **options)
    return model


def batches(x=X, y=Y):
    return tf.data.Dataset.from_tensor_slices((x, y)).batch(BATCH)


def drawn_batches():
    """It is finite, as Keras reads ahead by a number that varies."""
    for _ in range(3):
        x = np.random.normal(size=(BATCH, 3)).astype("float32")
        yield x, x[:, :1]


def noisy(x):
    return x + tf.random.normal(tf.shape(x), stddev=0.1, dtype=x.dtype)


@functools.cache
def two_replicas():
    """A second strategy would reuse the keys of the first one's collective ops, and fail."""
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])


def fit(model, *data, **options):
    history = model.fit(*(data or [batches()]), **{"verbose": 0, "shuffle": False, **options})
    return {"history": history.history, "weights": digest(model.weights)}


def descend(weight, x, y):
    """A step of linear regression, with no Keras."""
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((x @ weight - y) ** 2)
    weight.assign_sub(0.1 * tape.gradient(loss, weight))
    return loss


def step_of(model):
    """A step of a custom loop."""

    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(x, training=True) - y) ** 2)
        weights = model.trainable_weights
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
        return loss

    optimizer = keras.optimizers.SGD(0.05)
    return step


def digest(values):
    arrays = [each.numpy() if hasattr(each, "numpy") else each for each in tf.nest.flatten(values)]
    return hashlib.sha256(b"".join(np.asarray(each).tobytes() for each in arrays)).hexdigest()[:12]


def ops_of(graph):
    """Names of nodes and functions hold counters, so only the types of ops are counted."""
    nodes = [*graph.node, *(node for each in graph.library.function for node in each.node_def)]
    return Counter(node.op for node in nodes)


def content_of(file):
    if file.name == "saved_model.pb":
        return ops_of(SavedModel.FromString(file.read_bytes()).meta_graphs[0].graph_def)
    if file.suffix == ".tflite":
        model = tflite.ModelT.InitFromObj(tflite.Model.GetRootAsModel(file.read_bytes(), 0))
        codes = [code.builtinCode for code in model.operatorCodes]
        return Counter(codes[op.opcodeIndex] for each in model.subgraphs for op in each.operators)
    if "tfevents" in file.name:
        events = tf.compat.v1.train.summary_iterator(str(file))
        return [(each.step, value.tag) for each in events for value in each.summary.value]
    return digest(file.read_bytes()) if file.suffix in REPEATABLE else None


def files_written():
    files = sorted(file for file in Path().rglob("*") if file.is_file())
    return [(re.sub("tfevents.*", "tfevents", str(file)), content_of(file)) for file in files]


def next_draws():
    """These move if any of the program's Python has run once more."""
    return {
        "random": random.random(),
        "np.random": np.random.random(),
        "tf.random": float(tf.random.uniform([])),
        "initializer": float(keras.initializers.RandomNormal()((1,))[0]),
        "layer names": [keras.layers.Activation("relu").name, keras.layers.Dense(1).name],
    }
