"""Sound programs that look a little like bugs."""

import numpy as np
import tensorflow as tf
from programs import (
    AMOUNT,
    CLASS,
    ONE_HOT,
    PIXELS,
    SPARSE,
    TAGS,
    WORDS,
    YES,
    L,
    X,
    batches,
    fit,
    keras,
    loop,
    main,
    mlp,
    mse,
    net,
    rng,
)

bce = keras.losses.BinaryCrossentropy(from_logits=True)


def gan(graph=True):
    forger, judge = mlp(L.Dense(6)), mlp(L.Dense(1))
    first, second = keras.optimizers.Adam(0.01), keras.optimizers.Adam(0.01)

    def step(real):
        noise = tf.random.normal((32, 6))
        with tf.GradientTape() as tape:
            loss = bce(tf.ones((32, 1)) + 0.05 * noise[:, :1], judge(real))
            loss += bce(tf.zeros((32, 1)), judge(forger(noise)))
        first.apply_gradients(zip(tape.gradient(loss, judge.weights), judge.weights))
        with tf.GradientTape() as tape:
            loss = bce(tf.ones((32, 1)), judge(forger(noise)))
        second.apply_gradients(zip(tape.gradient(loss, forger.weights), forger.weights))

    step = tf.function(step) if graph else step
    for (real,) in batches(X + 3, epochs=20 if graph else 2):
        step(real)


def eager_gan():
    gan(graph=False)


def stacked_gan():
    forger, judge = mlp(L.Dense(6)), mlp(L.Dense(1, "sigmoid"))
    judge.compile("adam", "binary_crossentropy")
    judge.train_on_batch(X[:32], YES[:32])
    judge.trainable = False
    (both := net(forger, judge)).compile("adam", "binary_crossentropy")
    for _ in range(25):
        judge.train_on_batch(X[:32], np.ones((32, 1)))
        both.train_on_batch(X[32:64], np.ones((32, 1)))


def frozen_base():
    base = net(L.Conv2D(4, 3, activation="relu"), L.Flatten(), shape=(8, 8, 1))
    base.trainable = False
    model = net(L.Rescaling(1 / 255), base, L.Dense(3, "softmax"), shape=(8, 8, 1))
    fit(model, SPARSE, PIXELS, CLASS)
    base.trainable = True
    fit(model, SPARSE, PIXELS, CLASS, keras.optimizers.Adam(1e-6))


def loaded_base():
    base, head = mlp(), net(L.Dense(1), shape=(16,))
    base.set_weights([weight / 100 for weight in base.get_weights()])
    loop(lambda x, y: mse(head(base(x * 70)), y), head.weights, batches(X, AMOUNT))


def teacher():
    wise, student = mlp(L.Dense(3)), mlp(L.Dense(3))

    def loss(x):
        soft = tf.nn.softmax(wise(x) / 2)
        return tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(soft, student(x) / 2))

    loop(loss, student.weights, batches(X))


def target_network():
    online, target = mlp(L.Dense(2)), mlp(L.Dense(2))
    weights = online.weights + target.weights
    loop(lambda x: mse(online(x), tf.stop_gradient(target(x))), weights, batches(X))


def warm_up():
    if tf.__version__.startswith("2.12."):  # its schedule has no warm-up
        return
    rate = keras.optimizers.schedules.CosineDecay(0.0, 150, warmup_target=0.02, warmup_steps=150)
    fit(mlp(L.Dense(1)), "mse", X, AMOUNT, keras.optimizers.Adam(rate), 6, batch_size=8)


def restarts():
    rate = keras.optimizers.schedules.CosineDecayRestarts(0.05, 60)
    fit(mlp(L.Dense(1)), "mse", X, AMOUNT, keras.optimizers.Adam(rate), 20)


def imbalance():
    rare = (X[:, :1] > 2).astype("float32")
    model, metrics = mlp(L.Dense(1, "sigmoid")), [keras.metrics.Precision(), keras.metrics.AUC()]
    options = {"class_weight": {0: 1, 1: 50}, "batch_size": 4, "validation_split": 0.1}
    fit(model, "binary_crossentropy", X, rare, metrics=metrics, **options)


def split_by_time():
    series = np.linspace(0, 6, 400) + np.sin(np.arange(400) / 5)
    windows = np.stack([series[i : i + 8] for i in range(392)])[..., None]
    model = net(L.SimpleRNN(4), L.Dense(1), shape=(8, 1))
    fit(model, "mse", windows, series[8:], shuffle=False, validation_split=0.2)


def mixed_precision():
    keras.mixed_precision.set_global_policy("mixed_float16")
    fit(mlp(L.Dense(1, dtype="float32")), "mse", X, AMOUNT * 30, epochs=4)


def rescaling():
    layers = L.Rescaling(1 / 255), L.Conv2D(4, 3), L.Flatten(), L.Dense(3, "softmax")
    fit(net(*layers, shape=(8, 8, 1)), SPARSE, PIXELS, CLASS, validation_split=0.2).predict(PIXELS)


def normalisation_layer():
    (scale := L.Normalization()).adapt(X * 1000)
    fit(net(scale, L.Dense(8, "relu"), L.Dense(1)), "mse", X * 1000, AMOUNT)


def batch_norm_follows():
    layers = L.Conv2D(4, 3), L.BatchNormalization(), L.ReLU(), L.Flatten(), L.Dense(3, "softmax")
    fit(net(*layers, shape=(8, 8, 1)), SPARSE, PIXELS, CLASS)


def tokens():
    layers = L.Embedding(50, 8, mask_zero=True), L.LSTM(4), L.Dense(1, "sigmoid")
    fit(net(*layers, shape=(5,)), "binary_crossentropy", WORDS, YES)


def attention_on_one_position():
    given = keras.Input((1, 6))
    mixed = L.MultiHeadAttention(1, 4)(given, given)
    fit(keras.Model(given, L.Dense(1)(L.Flatten()(mixed))), "mse", X[:, None], AMOUNT)


def attention_pooling():
    given = keras.Input((6, 1))
    weights = L.Softmax(axis=1)(L.Dense(1)(given))
    pooled = L.Flatten()(L.Multiply()([given, weights]))
    fit(keras.Model(given, L.Dense(1)(pooled)), "mse", X[..., None], AMOUNT)


def several_labels():
    fit(mlp(L.Dense(3, "sigmoid")), "binary_crossentropy", X, TAGS)


def soft_labels():
    loss = keras.losses.CategoricalCrossentropy(label_smoothing=0.2)
    fit(mlp(L.Dense(3, "softmax")), loss, X, 0.7 * ONE_HOT + 0.3 * ONE_HOT[::-1])


def ignored_class():
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=-1)
    fit(mlp(L.Dense(3)), loss, X, np.where(X[:, 5] > 1, -1, CLASS))


def focal_loss():
    fit(mlp(L.Dense(1)), keras.losses.BinaryFocalCrossentropy(from_logits=True), X, YES)


def contrastive():
    model = mlp(L.Dense(1))

    def loss(x, y):
        scores = model(x)
        return mse(scores - scores[:, 0], y - y[:, 0])

    loop(loss, model.weights, batches(X, AMOUNT))


def zero_last_kernel():
    fit(mlp(L.Dense(1, kernel_initializer="zeros")), "mse", X, AMOUNT)


def straight_through():
    first, last = mlp(), net(L.Dense(1), shape=(16,))

    def loss(x, y):
        hidden = first(x)
        return mse(last(hidden + tf.stop_gradient(tf.round(hidden) - hidden)), y)

    loop(loss, first.weights + last.weights, batches(X, AMOUNT))


def autoencoder():
    flat = PIXELS.reshape(-1, 64) / 255
    fit(net(L.Dense(8, "relu"), L.Dense(64, "sigmoid"), shape=(64,)), "mse", flat, flat)


def large_targets():
    fit(mlp(L.Dense(1)), "mse", X, AMOUNT * 1e4, keras.optimizers.Adam(0.05), 4)


def outliers():
    targets = AMOUNT * np.where(rng.random((384, 1)) < 0.02, 100, 1)
    fit(mlp(L.Dense(1)), "mse", X, targets, batch_size=2)


def linear_regression():
    slope, offset = tf.Variable(tf.fill((6, 1), 0.01)), tf.Variable(0.0)
    data, slow = batches(X * 30, AMOUNT), keras.optimizers.SGD(1e-4)
    loop(lambda x, y: mse(x @ slope + offset, y), [slope, offset], data, False, slow)


def accumulation():
    model, optimizer = mlp(L.Dense(1)), keras.optimizers.SGD(0.01)
    total = [0] * 4
    for count, (x, y) in enumerate(batches(X, AMOUNT, epochs=4), 1):
        with tf.GradientTape() as tape:
            loss = mse(model(x), y) / 32
        total = [a + b for a, b in zip(total, tape.gradient(loss, model.weights))]
        if count % 32 == 0:
            optimizer.apply_gradients(zip(total, model.weights))


def tasks_in_turn():
    body, heads = mlp(), [net(L.Dense(1), shape=(16,)) for _ in range(2)]
    weights = body.weights + heads[0].weights + heads[1].weights
    data = ((x, y, i // 3 % 2) for i, (x, y) in enumerate(batches(X, AMOUNT, epochs=3)))
    optimizer = keras.optimizers.Adam()
    optimizer.build(weights)
    loop(lambda x, y, i: mse(heads[i](body(x)), y), weights, data, False, optimizer)


def new_data():
    model = fit(mlp(L.Dense(1)), "mse", X, AMOUNT / 100, keras.optimizers.Adam(0.03), 5)
    model.fit(X, AMOUNT * 50 + rng.normal(0, 30, (384, 1)), epochs=10, verbose=0)


def made_up_inputs():
    model = fit(net(L.Dense(4, "tanh"), L.Dense(1), shape=(1,)), "mse", X[:, :1], AMOUNT)
    model.predict(np.linspace(-100, 100, 64)[:, None], verbose=0)
    model(np.zeros((16, 1)))
    model(np.array([[500.0]]))


def missing_values_handled():
    fill = L.Lambda(lambda x: tf.where(tf.math.is_nan(x), 0.0, x))
    fit(net(fill, L.Dense(1)), "mse", np.where(X > 2, np.nan, X), AMOUNT, validation_split=0.2)


def masked_logits():
    mask = L.Lambda(lambda x: x + [0, 0, 0, -np.inf])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    net(fit(mlp(L.Dense(4)), loss, X, CLASS), mask).predict(X, verbose=0)


main(globals())
