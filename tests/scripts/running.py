"""Scripts that hang, crawl or grow, and sound ones that look alike. A mark is on the cause."""

import itertools
import os
import queue
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tensorflow as tf
from scenario import X, Y, batches, digest, keras, model_with

SPEC = tf.TensorSpec((4, 2)), tf.TensorSpec((4, 1))
MODELS = []  # for a look at a stop
BATCH = X[:4], Y[:4]
weight = tf.Variable([[0.5], [0.5]])


def learn(x, y):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(x @ weight - y))  # at: loss
    weight.assign_sub(0.001 * tape.gradient(loss, weight))


def fit(generator, **options):
    data = tf.data.Dataset.from_generator(generator, output_signature=SPEC)
    model_with().fit(data, verbose=0, **options)  # at: fit


def forever():
    while True:
        yield BATCH


def lock():
    held = threading.Lock()

    def read():
        for number in range(9):
            held.acquire()  # at: lock
            if number != 3:
                held.release()
            yield BATCH

    fit(read)


def two_locks():
    first, second, both = threading.Lock(), threading.Lock(), threading.Barrier(2)

    def take(one, other):
        with one:
            both.wait()
            with other:  # at: two_locks
                return

    learn(*BATCH)
    threading.Thread(target=take, args=(first, second), daemon=True).start()
    take(second, first)


def dead_task():
    items = queue.Queue()

    def produce():
        items.put(BATCH)
        raise OSError("no such shard")  # at: dead_task

    pool = ThreadPoolExecutor()
    pool.submit(produce)
    while True:
        learn(*items.get())


def validation():
    endless = tf.data.Dataset.from_generator(forever, output_signature=SPEC).prefetch(1)
    model_with().fit(X, Y, validation_data=endless, verbose=0)  # at: validation


def loop():
    for _, batch in enumerate(batches().repeat()):  # at: loop
        learn(*batch)


def counted():
    print(sum(1 for _ in batches().repeat().filter(lambda x, y: True)))  # at: counted


def pauses():
    """Each lasts long enough to be judged, and then ends."""
    items, ready = queue.Queue(), threading.Event()

    def download():
        time.sleep(3)
        items.put(BATCH)

    learn(*BATCH)
    threading.Thread(target=download).start()
    learn(*items.get())  # at: pauses
    threading.Timer(3, ready.set).start()
    ready.wait()  # at: timer
    began = time.monotonic()
    for batch in batches().repeat():
        learn(*batch)
        if time.monotonic() > began + 2:
            break
    for thread in threading.enumerate():  # as scripts do, and ours must not be among them
        if thread is not threading.main_thread() and not thread.name.startswith("Dummy"):
            thread.join()


def crowd():
    never = threading.Event()
    for _ in range(1000):
        threading.Thread(target=lambda: never.wait(), daemon=True).start()
    learn(*BATCH)
    time.sleep(100)


def slow_input():
    def read():
        for _ in range(30):
            time.sleep(0.08)  # at: slow_input
            yield BATCH

    fit(read)


def slow_inference():
    model = model_with()
    began = time.monotonic()
    for count in itertools.count():
        model.predict(X[:1], verbose=0)  # at: slow_inference
        if count > 10 and time.monotonic() > began + 1.5:
            break
    learn(*BATCH)


def retracing():
    @tf.function
    def step(x, y, number):
        time.sleep(0.1)
        learn(x * number, y)

    for number in range(10):
        step(*BATCH, number)  # at: retracing


def buckets():
    step = tf.function(lambda x, y: time.sleep(0.1) or learn(x, y))
    for rows in [*range(1, 11)] * 10:
        step(X[:rows], Y[:rows])


def memory(epochs_that_keep=9):
    class Keep(keras.callbacks.Callback):
        def __init__(self):
            super().__init__()
            self.outputs = {"all": []}

        def on_epoch_end(self, epoch, logs):
            if epoch < epochs_that_keep:
                self.outputs["all"].append(tf.ones(10**7))  # at: memory

    model_with().fit(X, Y, epochs=9, callbacks=[Keep()], verbose=0)


def full_cache():
    memory(epochs_that_keep=5)


def too_large():
    pixels = keras.Input((2**22, 1))
    keras.layers.Attention()  # its name is the other's, less a number
    mixed = keras.layers.Attention()([pixels, pixels])  # at: too_large
    model = keras.Model(pixels, keras.layers.Dense(1)(mixed))
    model.compile("sgd", "mse")
    model.fit(np.ones((4, 2**22, 1), "float32"), Y[:4], verbose=0)


def gated():
    """It takes a step for each file that the test makes, and hangs in between."""
    model, folder = model_with(keras.layers.Dropout(0.5)), os.environ["TFSM_CHECKPOINT_DIR"]

    def loss(y, predicted):
        return tf.square(y - predicted)  # at: gated_loss

    class Gate(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs):
            print("Ended step", batch + 1, digest(model.weights), flush=True)
            while batch == 1 and not os.path.exists(os.path.join(folder, "go")):
                time.sleep(0.05)  # at: gate
            while batch == 2 and not os.path.exists(os.path.join(folder, "end")):
                time.sleep(0.05)

    MODELS.append(model)
    model.compile("adam", loss)
    model.fit(batches().repeat(2), callbacks=[Gate()], shuffle=False, verbose=0)


def two_players():
    """A request may come between the two."""
    other = tf.Variable(1.0)

    @tf.function
    def second(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(x @ weight) * other**2  # at: second
        other.assign_sub(0.001 * tape.gradient(loss, other))

    request = os.path.join(os.environ["SM_OUTPUT_DIR"], ".wants-record-algo-1")
    for number in range(6):
        learn(X[number : number + 4], Y[:4])
        if number == 2 and os.environ.get("ASKS"):
            open(request, "w").close()
            while os.path.exists(request):
                time.sleep(0.02)
        second(X[number : number + 4])
        print("After step", number + 1, digest([weight, other]))


keras.utils.set_random_seed(0)
globals()[sys.argv[sys.argv.index("--scenario") + 1]]()
