"""Sound programs that a hook can easily change. Each function is one, and gives what it saw.

The start of a name counts: `keras2_` and `keras3_` need that Keras, and `nonfinite_` meets a NaN or
an Inf and handles it. A program that asks for XLA gives "xla".
"""

import copy
import logging
import logging.handlers
import pickle
import queue
import random
import sqlite3
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tensorflow as tf
from observed import (
    BATCH,
    Marked,
    X,
    Y,
    batches,
    compiled,
    descend,
    digest,
    drawn_batches,
    fit,
    keras,
    network,
    noisy,
    ops_of,
    step_of,
    two_replicas,
)
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

SPECS = (tf.TensorSpec((None, 3)), tf.TensorSpec((None, 1)))


# Keras's own loops


def ordinary_fit():
    return fit(compiled())


def predict_twice():
    model = compiled()
    trained = fit(model)
    return {**trained, "guesses": [digest(model.predict(x, verbose=0)) for x in (X, X[:5])]}


def on_batch():
    model, losses = compiled(), []
    for _ in range(3):
        x = np.random.normal(size=(BATCH, 3)).astype("float32")
        losses.append(model.train_on_batch(x, 0.9 * model.predict_on_batch(x) + x[:, :1]))
    return {"losses": [*losses, model.test_on_batch(X, Y)], "weights": digest(model.weights)}


def keras2_tensorboard():
    """With the progress bar, this callback reads attributes of `train_function`."""
    return fit(compiled(), epochs=2, verbose=1, callbacks=[keras.callbacks.TensorBoard("logs")])


def wrapped_train_function():
    class Counted:
        def __init__(self, function):
            self.function, self.calls = function, 0

        def __call__(self, iterator):
            self.calls += 1
            return self.function(iterator)

    model = compiled()
    model.make_train_function()
    model.train_function = counted = Counted(model.train_function)
    return {**fit(model), "calls": counted.calls}


def train_step_is_a_tf_function():
    class Nested(keras.Sequential):
        @tf.function
        def train_step(self, data):
            return super().train_step(data)

    return fit(compiled(kind=Nested))


def train_step_that_samples():
    class Sampling(keras.Sequential):
        def train_step(self, data):
            return super().train_step((noisy(data[0]), data[1]))

    return fit(compiled(kind=Sampling), epochs=2)


def noise_with_a_short_last_batch():
    """Each trace has its own stream of random numbers, so one trace more or less shows."""
    return fit(compiled(Marked(noisy)), X, Y, batch_size=BATCH, epochs=2, validation_data=(X, Y))


def several_steps_per_execution():
    seen = []
    watch = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda number, logs: seen.append((number, logs["loss"]))
    )
    model = compiled(Marked(noisy), steps_per_execution=2)
    return {**fit(model, epochs=2, callbacks=[watch]), "seen": seen}


def generator_that_draws():
    data = tf.data.Dataset.from_generator(drawn_batches, output_signature=SPECS)
    model = compiled(keras.layers.Dropout(0.2), Marked())
    return {"dataset": fit(model, data, epochs=2), "generator": fit(model, drawn_batches())}


def mirrored_fit():
    with two_replicas().scope():
        model = compiled(keras.layers.Dropout(0.2), Marked())
    return fit(model)


def mixed_precision():
    keras.mixed_precision.set_global_policy("mixed_bfloat16")
    return fit(compiled(keras.layers.Dense(2), Marked()))


def xla_fit():
    return {"xla": True, **fit(compiled(jit_compile=True), batches(X[:8], Y[:8]), epochs=2)}


def stateful_rnn():
    steps = keras.Input((3, 1), batch_size=5)
    recurrent = keras.layers.SimpleRNN(2, stateful=True)
    model = keras.Sequential([steps, recurrent, Marked(), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    return {**fit(model, X[..., None], Y, batch_size=5), "state": digest(recurrent.states)}


def keras3_accumulation_and_averages():
    optimizer = keras.optimizers.SGD(gradient_accumulation_steps=2, use_ema=True)
    return fit(compiled(optimizer=optimizer), epochs=2)


def callback_that_sets_weights():
    def shrink(number, logs):
        model.set_weights([weight * 0.9 for weight in model.get_weights()])

    model = compiled()
    return fit(model, callbacks=[keras.callbacks.LambdaCallback(on_train_batch_end=shrink)])


def fit_inside_a_callback():
    inner, seen = compiled(), []
    probe = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda number, logs: seen.append(fit(inner))
    )
    return {**fit(compiled(), callbacks=[probe]), "inner": seen}


def fits_in_threads():
    with ThreadPoolExecutor(2) as pool:
        return {"fits": list(pool.map(fit, [compiled(), compiled()]))}


def copied_and_loaded_models():
    model = compiled(keras.layers.Dense(2))
    fit(model)
    model.save("model.keras")
    model.save_weights("model.weights.h5")
    copies = [copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    loaded = keras.models.load_model("model.keras")
    return {**fit(loaded), "copies": [digest(each.weights) for each in copies]}


# Custom loops


def rate_for_each_coordinate():
    position = tf.Variable([1.0, 2.0])
    optimizer = keras.optimizers.SGD(lambda: tf.constant([0.1, 0.001]))
    for _ in range(3):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(position**2)
        optimizer.apply_gradients([(tape.gradient(loss, position), position)])
    return {"weights": digest(position)}


def step_reused_under_xla():
    """The first call makes the optimizer's variables."""
    model = network()
    step, x, y = tf.function(step_of(model)), tf.constant(X), tf.constant(Y)

    @tf.function(jit_compile=True)
    def several_steps():
        for _ in tf.range(2):
            step(x, y)

    step(x, y)
    several_steps()
    several_steps()
    return {"xla": True, "weights": digest(model.weights)}


def step_takes_an_iterator():
    model = network()
    step, iterator = step_of(model), iter(batches().repeat())
    pull_and_step = tf.function(lambda source: step(*next(source)))
    losses = [pull_and_step(iterator) for _ in range(4)]
    return {"losses": losses, "weights": digest(model.weights), "left": digest(next(iterator))}


def epoch_inside_a_graph():
    weight = tf.Variable(tf.ones((3, 1)))

    @tf.function
    def epoch(data):
        for x, y in data:
            descend(weight, x, y)

    shuffled = batches().shuffle(3)
    for _ in range(3):
        epoch(shuffled)
    return {"weights": digest(weight)}


def eager_loop_with_noise():
    model = network(keras.layers.Dropout(0.2), Marked(noisy))
    step = step_of(model)
    return {"losses": [step(x, y) for x, y in batches()], "weights": digest(model.weights)}


def mirrored_loop():
    strategy = two_replicas()
    with strategy.scope():
        model = network()
        step = step_of(model)
    on_replicas = tf.function(lambda batch: strategy.run(step, batch))
    for batch in strategy.experimental_distribute_dataset(batches(X[:8], Y[:8])):
        on_replicas(batch)
    return {"weights": digest(model.weights)}


def gradient_penalty():
    critic = network(keras.layers.Dense(2, "tanh"), Marked())

    @tf.function
    def step(x):
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                inner.watch(x)
                score = critic(noisy(x))
            loss = tf.reduce_mean(score**2) + tf.reduce_mean(inner.gradient(score, x) ** 2)
        for weight, gradient in zip(critic.weights, outer.gradient(loss, critic.weights)):
            weight.assign_sub(0.05 * gradient)

    for x, _ in batches():
        step(x)
    return {"weights": digest(critic.weights)}


def unusual_variables():
    """One is complex, and one grows."""
    wave, growing = tf.Variable([1 + 2j]), tf.Variable([1.0], shape=[None])

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            losses = [tf.abs(wave) ** 2, tf.reduce_sum(growing**2)]
        for weight, gradient in zip([wave, growing], tape.gradient(losses, [wave, growing])):
            weight.assign_sub(0.1 * gradient)

    for _ in range(3):
        step()
        growing.assign(tf.concat([growing, [1.0]], 0))
    return {"weights": digest([wave, growing])}


def step_with_resources():
    """A table, a generator and a summary writer change in the graph."""
    weight, number = tf.Variable(tf.ones((3, 1))), tf.Variable(0, dtype=tf.int64)
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
    generator, writer = tf.random.Generator.from_seed(1), tf.summary.create_file_writer("logs")

    @tf.function
    def step(x, y):
        table.insert("steps", table.lookup(tf.constant("steps")) + 1)
        loss = descend(weight, Marked()(x), y + generator.normal([], stddev=0.1))
        with writer.as_default():
            tf.summary.write("loss", loss, number.assign_add(1))

    for x, y in batches():
        step(x, y)
    writer.close()
    return {"weights": digest([weight, generator.state]), "steps": table.export()[1]}


# Exported graphs


def _trained_module():
    """As for training on a phone: the step itself is exported."""
    module = tf.Module()
    module.weight = tf.Variable(tf.ones((3, 1)))
    module.train = tf.function(lambda x, y: descend(module.weight, x, y), input_signature=SPECS)
    for x, y in batches():
        module.train(x, y)
    return module


def saved_step():
    module = _trained_module()
    tf.saved_model.save(module, "saved", signatures=module.train.get_concrete_function())
    loaded = tf.saved_model.load("saved")
    return {"loss": loaded.train(X, Y), "weights": digest([module.weight, loaded.weight])}


def step_converted_to_tflite():
    module = _trained_module()
    tf.saved_model.save(module, "saved", signatures=module.train.get_concrete_function())
    converter = tf.lite.TFLiteConverter.from_saved_model("saved")
    converter.target_spec.supported_ops.add(tf.lite.OpsSet.SELECT_TF_OPS)
    Path("step.tflite").write_bytes(converter.convert())
    return {"weights": digest(module.weight)}


def frozen_gradient():
    weight = tf.Variable(tf.ones((3, 1)))

    @tf.function(input_signature=SPECS)
    def gradient(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((x @ weight - y) ** 2)
        return tape.gradient(loss, weight)

    for x, y in batches():
        weight.assign_sub(0.1 * gradient(x, y))
    function = gradient.get_concrete_function()
    graphs = [function.graph, convert_variables_to_constants_v2(function).graph]
    return {"graphs": [ops_of(each.as_graph_def()) for each in graphs], "weights": digest(weight)}


def model_exported_after_fit():
    model = compiled()
    trained = fit(model)
    tf.saved_model.save(model, "saved")
    tf.train.Checkpoint(model=model).save("checkpoint")
    return trained


# Python in a step runs only when the step is traced.


def _fit_with(effect):
    def traced(x):
        effect()
        return x

    return fit(compiled(Marked(traced)))


def step_starts_a_process():
    return _fit_with(lambda: subprocess.run("echo traced >> calls.txt", shell=True, check=True))


def step_writes_to_an_open_file():
    with open("calls.txt", "w") as file:
        return _fit_with(lambda: file.write("traced\n"))


def step_inserts_a_row():
    database = sqlite3.connect(":memory:", check_same_thread=False)
    database.execute("create table traces (number)")
    trained = _fit_with(lambda: database.execute("insert into traces values (1)"))
    return {**trained, "rows": database.execute("select count(*) from traces").fetchone()}


def step_fills_a_queue():
    items = queue.Queue()
    return {**_fit_with(lambda: items.put(1)), "items": items.qsize()}


def step_logs():
    logger, handler = logging.getLogger("steps"), logging.handlers.BufferingHandler(999)
    logger.addHandler(handler)
    return {**_fit_with(lambda: logger.warning("traced")), "records": len(handler.buffer)}


def step_counts_and_draws():
    """The graph keeps the numbers that Python gave it at the trace."""
    calls, own = [], np.random.default_rng(0)

    def scale(x):
        calls.append(1)
        return x * (1 + (random.random() + np.random.random() + own.random()) / len(calls) / 9)

    return {**fit(compiled(Marked(scale))), "calls": len(calls), "own": own.random()}


def layer_made_in_call():
    return fit(compiled(Marked(lambda x: keras.layers.Activation("tanh")(x))))


def numpy_function_metric():
    calls = []

    def in_numpy(truth, guess):
        calls.append(1)
        return np.float32(np.abs(truth - guess).mean() + np.random.random())

    def score(truth, guess):
        return tf.reshape(tf.numpy_function(in_numpy, [truth, guess], tf.float32), [])

    return {**fit(compiled(metrics=[score])), "calls": len(calls)}


# Errors that the script catches


def _caught(action):
    try:
        action()
    except Exception as error:
        files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
        foreign = [file for file in files if "tfsm" in Path(file).parts]
        # Before Python 3.12, a wrapper cannot take its own frame out of a traceback.
        return {"caught": type(error).__name__, "frames": foreign * (sys.version_info >= (3, 12))}
    raise AssertionError("There was no error to catch.")


def error_of_the_generator():
    def failing():
        yield from drawn_batches()
        raise OSError("The share went away.")

    model = compiled()
    data = tf.data.Dataset.from_generator(failing, output_signature=SPECS)
    return {**_caught(lambda: fit(model, data)), "weights": digest(model.weights)}


def error_while_tracing():
    weight = tf.Variable(tf.ones((3, 1)))
    step = tf.function(lambda x, y: descend(weight, x, y))
    caught = _caught(lambda: step(X[:, :2], Y))
    return {**caught, "losses": [step(X, Y), step(X, Y)], "weights": digest(weight)}


# A NaN or an Inf that the script handles


def nonfinite_running_minimum():
    weight, lowest = tf.Variable(tf.ones((3, 1))), tf.Variable([np.inf, np.inf])

    @tf.function
    def step(x, y):
        lowest.assign(tf.minimum(lowest, [descend(weight, x, y), np.inf]))

    for x, y in batches():
        step(x, y)
    return {"lowest": lowest.numpy(), "weights": digest(weight)}


def nonfinite_masked_output():
    weight, traces = tf.Variable(tf.ones((3, 1))), queue.Queue()

    @tf.function
    def step(x, y):
        traces.put(1)
        loss = descend(weight, x * np.random.uniform(0.9, 1), y)
        return loss, tf.where(x > 0, x @ weight, -np.inf)

    outputs = [step(X, Y) for _ in range(3)]
    return {"outputs": digest(outputs), "traces": traces.qsize(), "weights": digest(weight)}


def nonfinite_missing_labels():
    def where_known(truth, guess):
        return tf.square(tf.where(tf.math.is_nan(truth), guess, truth) - guess)

    return fit(compiled(loss=where_known), batches(X, np.where(Y > 1, np.nan, Y)))


def nonfinite_line_search():
    position = tf.Variable([0.0, 0.0])

    @tf.function
    def try_out(point):
        position.assign(point)
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.exp(position**2) - 2 * position)
        return loss, tape.gradient(loss, position)

    best, tried = tf.zeros(2), []
    for _ in range(2):
        loss, slope = try_out(best)
        for rate in (50, 5, 0.2, 0.02):
            tried.append(try_out(best - rate * slope)[0])
            if tried[-1] < loss:
                best -= rate * slope
                break
    assert np.isinf(tried[0])
    return {"tried": tried, "weights": digest(best)}


def nonfinite_rate_finder():
    def raise_the_rate(number, logs):
        model.optimizer.learning_rate.assign(model.optimizer.learning_rate * 1000)

    model = compiled()
    initial = model.get_weights()
    finder = keras.callbacks.LambdaCallback(on_train_batch_end=raise_the_rate)
    search = fit(model, batches().repeat(4), callbacks=[finder, keras.callbacks.TerminateOnNaN()])
    assert not np.isfinite(search["history"]["loss"][0])
    model.set_weights(initial)
    model.optimizer.learning_rate.assign(0.01)
    return {"search": search, **fit(model)}


def nonfinite_trial_then_a_good_one():
    broken = X.copy()
    broken[5] = np.nan
    return {"trials": [fit(compiled(Marked(noisy)), batches(x)) for x in (broken, X)]}


def nonfinite_loss_scaling():
    """The first gradients overflow, and the optimizer lowers its scale."""
    keras.mixed_precision.set_global_policy("mixed_float16")
    return fit(compiled(), epochs=2)
