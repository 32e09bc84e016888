"""Runs that fail late, each in its own way. `--fixed 1` stands for an edit that mends it."""

import argparse
import cProfile
import gc
import hashlib
import os
import pstats
import random
import resource
import signal
import sys

import numpy as np
import tensorflow as tf
from tensorflow import keras

parser = argparse.ArgumentParser()
parser.add_argument("--scenario")
parser.add_argument("--fixed", type=int, default=0)
parser.add_argument("--seed", type=int, required=True)
parser.add_argument("--width", type=int, default=8)
parser.add_argument("--bad", type=int, default=120)
args = parser.parse_known_args()[0]
# These two fix the weights and the data. TensorFlow stays unseeded, as in most scripts.
random.seed(args.seed)
np.random.seed(args.seed)
ROWS, STEPS, BAD = 8, args.bad + 2, args.bad
X = np.random.uniform(1, 2, (ROWS * STEPS, 4)).astype("float32")
Y = X.sum(axis=1, keepdims=True) / 4
X[(BAD - 1) * ROWS + 3, 1] = 0


class Logarithm(keras.layers.Layer):
    def call(self, x):
        shifted = x + args.fixed * 0.5  # at: layer
        return tf.math.log(shifted)  # at: log


class Root(keras.layers.Layer):
    def build(self, shape):
        self.scale = self.add_weight(name="scale", shape=(shape[-1],), initializer="ones")

    def call(self, x):
        return tf.sqrt(tf.abs(x * self.scale) + args.fixed * 0.5)  # at: root


def network(first=Logarithm):
    layers = keras.layers
    middle = [layers.Dense(args.width), layers.BatchNormalization(), layers.Dropout(0.1)]
    return keras.Sequential([first(), *middle, layers.Dense(1)])


def batches():
    return tf.data.Dataset.from_tensor_slices((X, Y)).batch(ROWS)


def compiled(first=Logarithm, **options):
    model = network(first)
    model.compile("adam", "mse", metrics=["mae"], **options)
    return model


def fit(model=None, **options):
    model = model or compiled(**options)
    model.fit(batches(), verbose=0)  # at: fit
    return model


def xla():
    return fit(jit_compile=True)


def several_steps_a_call():
    """And a NaN that arises only in the gradient."""
    return fit(first=Root, steps_per_execution=7)


def fit_gradient():
    return fit(first=Root)


def eager_fit():
    return fit(run_eagerly=True)


def mirrored():
    [cpu] = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
        return fit(compiled())


def second_fit():
    model = compiled()
    first = model.fit(batches().take(10), validation_data=batches().take(3), epochs=3, verbose=0)
    print("Epochs of the first:", len(first.history["val_loss"]))
    model.compile(keras.optimizers.SGD(1e-3), "mse")
    return fit(model)


def train_step(model, optimizer, x, y):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((model(x, training=True) - y) ** 2)
    weights = model.trainable_weights
    optimizer.apply_gradients(list(zip(tape.gradient(loss, weights), weights)))  # at: update
    return loss


def loop(first=Logarithm, wrap=lambda function: function):
    model, optimizer, take_step = network(first), keras.optimizers.Adam(), wrap(train_step)
    for number, (x, y) in enumerate(batches(), 1):  # noqa: B007
        take_step(model, optimizer, x, y)  # at: loop
    return model


def loop_gradient():
    return loop(Root)


def graph_loop():
    return loop(wrap=tf.function)


def xla_loop():
    return loop(wrap=tf.function(jit_compile=True))


def applied_outside():
    """The graph only takes the gradients."""
    model, optimizer = network(Root), keras.optimizers.Adam()

    @tf.function
    def gradients(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(x) - y) ** 2)
        return tape.gradient(loss, model.trainable_weights)

    for x, y in batches():
        optimizer.apply_gradients(zip(gradients(x, y), model.trainable_weights))


def on_batch():
    model = compiled()
    for start in range(0, len(X), ROWS):
        model.train_on_batch(X[start : start + ROWS], Y[start : start + ROWS])
    return model


def two_players():
    models = network(keras.layers.Flatten), network()
    optimizers = keras.optimizers.Adam(), keras.optimizers.Adam()
    first, second = tf.function(train_step), tf.function(train_step)
    for x, y in batches():
        first(models[0], optimizers[0], x, y)
        second(models[1], optimizers[1], x, y)
    return models[1]


def sliced():
    """Plain variables, and a block that cuts its own batch."""
    weight = tf.Variable(np.random.normal(size=(4, 1)).astype("float32"))
    for start in range(0, len(X), ROWS):
        with tf.GradientTape() as tape:
            logs = tf.math.log(X[start : start + ROWS] + args.fixed)  # at: sliced
            loss = tf.reduce_mean((logs @ weight - Y[start : start + ROWS]) ** 2)
        weight.assign_sub(0.01 * tape.gradient(loss, weight))


def gathered():
    """The graph gets all of the data, and the rows to take."""
    model, optimizer = network(), keras.optimizers.Adam()

    @tf.function
    def take_step(x, y, rows):
        return train_step(model, optimizer, tf.gather(x, rows), tf.gather(y, rows))

    for start in range(0, len(X), ROWS):
        take_step(X, Y, np.arange(start, start + ROWS))


def chosen_in_the_block():
    x, weight = X, tf.Variable(tf.ones((4, 1)))
    for start in range(0, len(X), ROWS):
        with tf.GradientTape() as tape:
            rows = np.arange(start, start + ROWS)
            loss = tf.reduce_mean(tf.math.log(x[rows]) @ weight)
        weight.assign_sub(0.01 * tape.gradient(loss, weight))


def sliced_locals():
    """In a replay, only the record has the bad row."""
    x, weight = np.ones_like(X) if args.seed else X, tf.Variable(tf.ones((4, 1)))
    for start in range(0, len(x), ROWS):
        with tf.GradientTape() as tape:
            logs = tf.math.log(x[start : start + ROWS] + args.fixed)  # at: cut
            loss = tf.reduce_mean(logs @ weight)
        weight.assign_sub(0.01 * tape.gradient(loss, weight))


class Annealer:
    def __init__(self):
        self.weight, self.temperature = tf.Variable(tf.ones((4, 1))), float(BAD)

    def step(self, x):
        self.temperature -= 1
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(x @ self.weight / (self.temperature + args.fixed))  # at: self
        self.weight.assign_sub(1e-3 * tape.gradient(loss, self.weight))


def on_self():
    annealer = Annealer()
    for x, _ in batches():
        annealer.step(x)


def mapped_from_disk():
    np.save(file := os.path.join(os.environ["SM_OUTPUT_DIR"], "x.npy"), X)
    rows, model, take_step = np.load(file, "r"), network(), tf.function(train_step)
    optimizer = keras.optimizers.Adam()
    for start in range(0, len(X), ROWS):
        take_step(model, optimizer, rows[start : start + ROWS], Y[start : start + ROWS])


def one_buffer():
    model, optimizer, take_step = network(), keras.optimizers.Adam(), tf.function(train_step)
    buffer = np.empty((ROWS, 4), "float32")
    for x, y in batches():
        buffer[:] = x
        take_step(model, optimizer, buffer, y)


def from_an_iterator():
    model, optimizer, iterator = network(), keras.optimizers.Adam(), iter(batches())
    take_step = tf.function(lambda given: train_step(model, optimizer, *next(given)))
    for _ in range(STEPS):
        take_step(iterator)


def resumed():
    """Only a replay, which has no checkpoint, warms up."""
    model = compiled()
    if args.seed:
        model.fit(batches().take(1), verbose=0)
    return fit(model)


def renamed():
    """The edit has the step read its batch under a name that the record does not have."""
    weight = tf.Variable(tf.ones((4, 1)))

    @tf.function
    def take_step(x=None, rows=None):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.math.log(rows if x is None else x) @ weight)
        weight.assign_sub(0.01 * tape.gradient(loss, weight))

    for x, _ in batches():
        take_step(rows=tf.ones((ROWS, 4))) if args.fixed else take_step(x)


def words():
    """Strings, ragged and in a dict."""

    class Lengths(keras.Model):
        def __init__(self):
            super().__init__()
            self.head = keras.layers.Dense(1)

        def call(self, lengths):
            return self.head(tf.math.log(lengths + args.fixed))  # at: words

    model, optimizer = Lengths(), keras.optimizers.SGD(1e-3)
    texts = np.where(X[:, 1] == 0, "", "é b\0c")
    data = tf.data.Dataset.from_tensor_slices(texts).batch(ROWS)
    for batch in data.map(lambda text: {"words": tf.strings.split(text), "text": text}):
        with tf.GradientTape() as tape:
            counts = tf.cast(batch["words"].row_lengths(), tf.float32)
            loss = tf.reduce_mean(model(counts[:, None]) ** 2)
        optimizer.apply_gradients(zip(tape.gradient(loss, model.weights), model.weights))


class Lookup(keras.layers.Layer):
    def call(self, x):
        index = tf.cast(x[:, 1] == 0, tf.int32) * (5 - 5 * args.fixed)
        return x * tf.gather([1.0, 1.0], index)[:, None]  # at: gather


class Fussy(keras.layers.Layer):
    def call(self, x):
        if tf.executing_eagerly() and not args.fixed and tf.reduce_min(x) == 0:
            raise ValueError("A zero")  # at: raise
        return x


class Rigid(keras.layers.Layer):
    def call(self, x):
        return tf.reshape(x, (-1, 4) if args.fixed else (ROWS, 4))  # at: reshape


def graph_error():
    return fit(first=Lookup)


def python_error():
    return loop(Fussy)


def tracing_error():
    model, optimizer, take_step = network(Rigid), keras.optimizers.SGD(), tf.function(train_step)
    for x, y in batches().unbatch().take(ROWS * BAD - 1).batch(ROWS):
        take_step(model, optimizer, x, y)


def first_trace_error():
    model = linear(0.01)
    model.compile("adam", lambda y, v: y - (v if args.fixed else tf.round(v)))  # at: round
    return fit(model)


def linear(rate):
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(rate), "mse")
    return model


def diverges():
    """From the third epoch on."""
    schedule = keras.callbacks.LearningRateScheduler(
        lambda epoch: 0.01 if epoch < 2 or args.fixed else 1.0
    )
    model = linear(0.01)
    model.fit(batches().take(60), epochs=4, callbacks=[schedule], verbose=0)  # at: diverges
    return model


def diverges_at_once():
    model, optimizer = linear(0.0), keras.optimizers.SGD(0.01 if args.fixed else 0.5)
    for x, y in batches().take(50):
        train_step(model, optimizer, x, y)
    return model


def diverges_then_nan(steps=STEPS):
    """Its loss stays high for a hundred steps before a batch makes a NaN."""
    model = keras.Sequential([keras.Input((4,)), Logarithm(), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.01), "mae")

    def spoil(batch, logs):
        if batch == 5:
            model.set_weights([weight * 0 + 500 for weight in model.get_weights()])

    callback = keras.callbacks.LambdaCallback(on_train_batch_end=spoil)
    model.fit(batches().take(steps), callbacks=[callback], verbose=0)
    return model


def diverges_mildly():
    return diverges_then_nan(BAD - 1)


def sound_xla():
    args.fixed = 1
    model = compiled(jit_compile=True)
    model.fit(
        batches(), verbose=0, callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=say_xla)]
    )
    return model


def say_xla(epoch, logs):
    kind = type(tf.function(len))
    print("XLA:", any(type(each) is kind and each._jit_compile for each in gc.get_objects()))


def sound_loop():
    args.fixed = 1
    return loop()


def full_disk():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
    return fit()


def profiled():
    with cProfile.Profile() as profile:
        fit()
    names = {name for _, _, name in pstats.Stats(profile).stats}
    print("Profiled calls of a layer:", "call" in names)


def broken_recorder():
    sys.modules["tfsm.hook.history.step_log"].StepLog.add = None
    return fit()


trained = globals()[args.scenario]()
weights = b"".join(weight.tobytes() for weight in trained.get_weights()) if trained else b""
print("Weights:", hashlib.sha256(weights).hexdigest())
