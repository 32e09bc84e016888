"""Sound programs that are built from a description, which a seed draws."""

import importlib.util
import random

import tensorflow as tf
from observed import (
    BATCH,
    IS_KERAS_3,
    Marked,
    Rows,
    X,
    Y,
    batches,
    digest,
    drawn_batches,
    fit,
    keras,
    noisy,
    two_replicas,
)

stock = keras.callbacks


def data_frames():
    if not importlib.util.find_spec("pandas"):
        return X, Y
    import pandas

    return pandas.DataFrame(X), pandas.DataFrame(Y)


def tensorboard():
    return stock.TensorBoard("logs") if importlib.util.find_spec("tensorboard") else stock.History()


LAYERS = {
    "dense": lambda: keras.layers.Dense(2, "tanh"),
    "norm": lambda: keras.layers.BatchNormalization(momentum=0.5),
    "dropout": lambda: keras.layers.Dropout(0.2),
    "noise": lambda: Marked(noisy),
}
INPUTS = {
    "arrays": lambda: (X, Y),
    "dict": lambda: ({"x": X}, Y),
    "frames": data_frames,
    "dataset": lambda: (batches(),),
    "shuffled dataset": lambda: (batches().shuffle(3).prefetch(1),),
    "generator": lambda: (drawn_batches(),),
    "sequence": lambda: (Rows(),),
}
CALLBACKS = {
    "checkpoint": lambda: stock.ModelCheckpoint("{epoch}.weights.h5", save_weights_only=True),
    "csv": lambda: stock.CSVLogger("history.csv", append=True),
    "early stopping": lambda: stock.EarlyStopping("loss", min_delta=9, restore_best_weights=True),
    "plateau": lambda: stock.ReduceLROnPlateau("loss", patience=0, min_delta=9),
    "schedule": lambda: stock.LearningRateScheduler(lambda epoch, rate: float(rate) / 2),
    "tensorboard": tensorboard,
    "terminate": stock.TerminateOnNaN,
}
CALLS = ["fit", "evaluate", "predict", "train_on_batch", "test_on_batch", "predict_on_batch"]


def draw(seed):
    chance = random.Random(seed)
    engine = chance.choice(["graph", "graph", "graph", "xla", "eager", "mirrored", "one device"])
    described = {
        "engine": engine,
        "layers": chance.sample(list(LAYERS), chance.randint(0, 2)),
        "optimizer": chance.choice(["sgd", "adam", "rmsprop"]),
        "metrics": chance.choice([[], ["mae"]]),
        "steps_per_execution": chance.choice([1, 1, 2, 3]),
        "input": chance.choice(list(INPUTS)),
        "callbacks": chance.sample(list(CALLBACKS), chance.randint(0, 3)),
        "validates": chance.random() < 0.3,
        "verbose": chance.choice([0, 1, 2]),
        "calls": ["fit", *chance.choices(CALLS, k=chance.randint(1, 4))],
    }
    return without_what_fails_anyway(described)


def without_what_fails_anyway(described):
    """Under plain Python, Keras fails at these combinations, or they differ from run to run."""
    engine, calls = described["engine"], described["calls"]
    has_single_batches = any(call.endswith("_on_batch") for call in calls)
    if (
        engine == "eager"
        or described["input"] == "generator"
        or (engine == "mirrored" if IS_KERAS_3 else has_single_batches)
    ):
        described["steps_per_execution"] = 1
    if engine in ("mirrored", "one device") and IS_KERAS_3:
        described["calls"] = [call.replace("train_on_batch", "fit") for call in calls]
    if engine == "xla":  # it ignores the seed of a stateful op
        unseeded = ["noise"] if IS_KERAS_3 else ["noise", "dropout"]
        described["layers"] = [name for name in described["layers"] if name not in unseeded]
    return described


def build(described):
    x = inputs = keras.Input((3,), name="x")
    for layer in [*(LAYERS[name]() for name in described["layers"]), Marked()]:
        x = layer(x)
    is_named = described["input"] == "dict"
    model = keras.Model({"x": inputs} if is_named else inputs, keras.layers.Dense(1)(x))
    model.compile(
        described["optimizer"],
        "mse",
        metrics=described["metrics"],
        steps_per_execution=described["steps_per_execution"],
        jit_compile=described["engine"] == "xla",
        run_eagerly=described["engine"] == "eager",
    )
    return model


def call(model, method, described):
    data = INPUTS[described["input"]]()
    options = {"verbose": described["verbose"], "batch_size": BATCH if len(data) == 2 else None}
    x, y = {"x": X[:BATCH]} if described["input"] == "dict" else X[:BATCH], Y[:BATCH]
    if method == "fit":
        return fit(
            model,
            *data,
            epochs=1 if described["input"] == "generator" else 2,
            shuffle=len(data) == 2,
            callbacks=[CALLBACKS[name]() for name in described["callbacks"]],
            validation_data=(x, y) if described["validates"] else None,
            **options,
        )
    if method == "evaluate":
        return model.evaluate(*data, **options)
    if method == "predict":
        return digest(model.predict(data[0], **options))
    if method == "predict_on_batch":
        return digest(model.predict_on_batch(x))
    return getattr(model, method)(x, y)


def run(described):
    print(described)
    strategies = {
        "mirrored": two_replicas,
        "one device": lambda: tf.distribute.OneDeviceStrategy("CPU:1"),
    }
    with strategies.get(described["engine"], tf.distribute.get_strategy)().scope():
        model = build(described)
    return {
        "xla": described["engine"] == "xla",
        "calls": [call(model, method, described) for method in described["calls"]],
        "weights": digest(model.weights),
    }
