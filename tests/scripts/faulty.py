"""One fault in each program. Its mark is on the line at fault, and names the rule."""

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
)


def raw_pixels():
    first = L.Conv2D(4, 3, activation="relu")  # at: raw_pixels unscaled-inputs
    fit(net(first, L.Flatten(), L.Dense(3, "softmax"), shape=(8, 8, 1)), SPARSE, PIXELS, CLASS)


def income():
    first, last = tf.Variable(tf.random.normal((6, 8))), tf.Variable(tf.random.normal((8, 1)))

    def loss(x, y):
        hidden = tf.tanh(x @ first)  # at: income unscaled-inputs
        return mse(hidden @ last, y)

    loop(loss, [first, last], batches(X * np.float32([1, 1, 5e4, 1, 1, 1]), AMOUNT), graph=False)


def income_beside_an_embedding():
    word, facts = keras.Input((5,)), keras.Input((6,))
    joined = L.Concatenate()([L.Flatten()(L.Embedding(50, 2)(word)), facts])
    hidden = L.Dense(8, "relu")(joined)  # at: income_beside_an_embedding unscaled-inputs
    model = keras.Model([word, facts], L.Dense(1)(hidden))
    fit(model, "mae", [WORDS, X * np.float32([1, 1, 5e4, 1, 1, 1])], AMOUNT)


def one_unit():
    last = L.Activation("softmax")  # at: one_unit one-unit-softmax
    fit(mlp(L.Dense(1), last), "binary_crossentropy", X, YES)


def one_unit_in_a_loop():
    model = mlp(L.Dense(1, "softmax"))  # at: one_unit_in_a_loop one-unit-softmax
    loop(lambda x, y: mse(model(x), y), model.weights, batches(X, YES), graph=False)


def one_unit_for_amounts():
    last = L.Dense(1, "softmax")  # at: one_unit_for_amounts one-unit-softmax
    fit(mlp(last), "mse", X, AMOUNT)


def sigmoid_for_classes():
    last = L.Dense(3, "sigmoid")  # at: sigmoid_for_classes output-against-labels
    fit(mlp(last), "categorical_crossentropy", X, ONE_HOT)


def softmax_for_tags():
    last = L.Dense(3, "softmax")  # at: softmax_for_tags output-against-labels
    fit(mlp(last), "binary_crossentropy", X, TAGS)


def linear_for_probabilities():
    last = L.Dense(1)  # at: linear_for_probabilities logits-mismatch
    fit(mlp(last), "binary_crossentropy", X, YES)


def probabilities_for_logits():
    kind = keras.losses.CategoricalCrossentropy
    loss = kind(from_logits=True)  # at: probabilities_for_logits logits-mismatch
    fit(mlp(L.Dense(3, "softmax")), loss, X, ONE_HOT)


def softmax_twice():
    model, cost = mlp(L.Dense(3, "softmax")), tf.nn.sparse_softmax_cross_entropy_with_logits

    def loss(x, y):
        return tf.reduce_mean(cost(y, model(x)))  # at: softmax_twice logits-mismatch

    loop(loss, model.weights, batches(X, CLASS))


def scaled_labels():  # at: fit bad-labels
    fit(mlp(L.Dense(3, "softmax")), SPARSE, X, CLASS / 2)


def labels_one_and_two():  # at: fit bad-labels
    fit(mlp(L.Dense(1, "sigmoid")), "binary_crossentropy", X, YES + 1)


def labels_with_signs():  # at: fit bad-labels
    fit(mlp(L.Dense(1, "sigmoid")), "binary_crossentropy", X, YES * 2 - 1)


def relu_for_amounts():
    last = L.Dense(1, "relu")  # at: relu_for_amounts output-range
    fit(mlp(last), "mae", X, AMOUNT)


def tanh_for_amounts():
    model = mlp(L.Dense(1))

    def loss(x, y):
        guess = tf.tanh(model(x))  # at: tanh_for_amounts output-range
        return mse(guess, y)

    loop(loss, model.weights, batches(X, AMOUNT), graph=False)


def flat_labels():
    def loss(truth, guess):
        return tf.abs(truth[:, 0] - guess)  # at: flat_labels broadcast

    fit(mlp(L.Dense(1)), loss, X, AMOUNT)


def column_of_biases():
    weights = [tf.Variable(tf.ones((50,))), tf.Variable(tf.zeros((50, 1)))]

    def loss(item, y):
        score, bias = (tf.gather(weight, item) for weight in weights)
        guess = score + bias  # at: column_of_biases broadcast
        return mse(guess, y)

    loop(loss, weights, batches(WORDS[:, 0], AMOUNT[:, 0]))


def classes_from_one():  # at: fit bad-labels
    fit(mlp(L.Dense(3, "softmax")), "categorical_crossentropy", X, tf.one_hot(CLASS + 1, 3))


def recurrent_head():
    last = L.GRU(1)  # at: recurrent_head output-range
    fit(net(last, shape=(6, 1)), "mse", X[..., None], AMOUNT, epochs=1)


def two_scalers():  # at: fit validation-skew
    held = (X - X.min(0)) / np.ptp(X, axis=0)
    fit(mlp(L.Dense(1)), "mse", X, AMOUNT, validation_data=(held, AMOUNT))


def stopped_gradient():
    cut = L.Lambda(lambda x: tf.stop_gradient(x))  # at: stopped_gradient no-gradient
    fit(mlp(cut, L.Dense(1)), "mse", X, AMOUNT)


def threshold():
    first, last = mlp(), net(L.Dense(1), shape=(16,))

    def loss(x, y):
        hidden = tf.cast(first(x) > 0.5, "float32")  # at: threshold no-gradient
        return mse(last(hidden), y)

    loop(loss, first.weights + last.weights, batches(X, AMOUNT))


def through_numpy():
    first, last = mlp(), net(L.Dense(1), shape=(16,))

    def loss(x, y):
        hidden = first(x).numpy()  # at: through_numpy no-gradient
        return mse(last(hidden), y)

    loop(loss, first.weights + last.weights, batches(X, AMOUNT), graph=False)


def zero_kernels():
    first = L.Dense(8, "relu", kernel_initializer="zeros")  # at: zero_kernels no-gradient
    fit(net(first, L.Dense(1)), "mse", X, AMOUNT)


def dead_from_the_start():
    bias = keras.initializers.Constant(-20)
    first = L.Dense(8, "relu", bias_initializer=bias)  # at: dead_from_the_start no-gradient
    fit(net(first, L.Dense(1)), "mse", X, AMOUNT)


def left_out():  # at: gradient not-updated
    first, last = mlp(), net(L.Dense(1), shape=(16,))
    loop(lambda x, y: mse(last(first(x)), y), first.weights, batches(X, AMOUNT), graph=False)


def never_applied():
    model = mlp(L.Dense(1))
    for x, y in batches(X, AMOUNT, epochs=4):
        with tf.GradientTape() as tape:
            loss = mse(model(x), y)
        tape.gradient(loss, model.weights)  # at: never_applied not-updated


def rate_of_one():
    optimizer = keras.optimizers.Adam(1.0)  # at: rate_of_one rate-too-high
    fit(mlp(L.Dense(16, "relu"), L.Dense(3, "softmax")), SPARSE, X, CLASS, optimizer)


def growing_rate():
    def schedule(epoch, _):
        return 0.02 if epoch < 6 else 1.0  # at: growing_rate rate-too-high

    callbacks = [keras.callbacks.LearningRateScheduler(schedule)]
    model = mlp(L.Dense(16, "tanh"), L.Dense(1))
    fit(model, "mse", X, AMOUNT, "rmsprop", 12, callbacks=callbacks)


def overflow():  # at: fit divergence
    fit(mlp(L.Dense(1)), "mse", X, AMOUNT, keras.optimizers.SGD(2.0))


def overflow_in_a_loop():  # at: gradient divergence
    model = mlp(L.Dense(1))
    data = batches(X, AMOUNT)
    loop(lambda x, y: mse(model(x), y), model.weights, data, False, keras.optimizers.SGD(2.0))


def no_recovery():  # at: fit divergence
    spoilt = np.concatenate([np.tile(AMOUNT, (8, 1)), AMOUNT[:32] * 3000, np.tile(AMOUNT, (4, 1))])
    x = np.concatenate([np.tile(X, (8, 1)), X[:32], np.tile(X, (4, 1))])
    model = net(L.Dense(16, "tanh"), L.Dense(1))
    fit(model, "mse", x, spoilt, keras.optimizers.SGD(0.03), 1, shuffle=False)


def raw_validation():  # at: fit validation-skew
    model = net(L.Flatten(), L.Dense(3, "softmax"), shape=(8, 8, 1))
    fit(model, SPARSE, PIXELS / 255, CLASS, validation_data=(PIXELS, CLASS))


def raw_prediction():
    model = fit(mlp(L.Dense(1)), "mse", X, AMOUNT)
    model.predict(X * 40 + 100, verbose=0)  # at: raw_prediction validation-skew


def raw_call():
    model = fit(mlp(L.Dense(1)), "mse", X, AMOUNT, epochs=1)
    model(X * 40 + 100)  # at: raw_call validation-skew


def half_overflow():
    def spiky(x):
        grown = tf.exp(x + 20)  # at: half_overflow skipped-updates
        return tf.where(x > -100, x, grown)

    keras.mixed_precision.set_global_policy("mixed_float16")
    fit(mlp(L.Lambda(spiky), L.Dense(1, dtype="float32")), "mse", X, AMOUNT)


def logarithm(x):
    return tf.math.log(x + 10)  # at: logarithm


def with_logarithm():
    return fit(net(L.Lambda(logarithm), L.Dense(1)), "mse", X, AMOUNT, epochs=1)


BELOW = np.where(np.arange(384)[:, None] == 70, -11, X)


def in_evaluate():  # at: logarithm nan
    with_logarithm().evaluate(BELOW, AMOUNT, verbose=0)


def in_predict():  # at: logarithm nan
    with_logarithm().predict(BELOW, verbose=0)


def in_a_call():  # at: logarithm nan
    with_logarithm()(BELOW)


def in_a_test_step():  # at: logarithm nan
    model, mean = with_logarithm(), keras.metrics.Mean()

    @tf.function
    def test(x, y):
        mean.update_state(mse(model(x), y))

    for batch in batches(BELOW, AMOUNT):
        test(*batch)


def in_statistics():
    normal = L.BatchNormalization()  # at: in_statistics nan
    fit(net(normal, L.Dense(1)), "mse", X * 1e20, AMOUNT)


def in_a_stock_layer():
    bias = keras.initializers.Constant(99)
    last = L.Dense(1, "exponential", bias_initializer=bias)  # at: in_a_stock_layer nan
    fit(mlp(last), "mse", X, AMOUNT**2)


def in_a_result():
    class Ratio(keras.metrics.Sum):
        def update_state(self, truth, guess, sample_weight=None):
            super().update_state(0.0)

        def result(self):
            return super().result() / super().result()  # at: in_a_result nan-metric

    fit(mlp(L.Dense(1)), "mse", X, AMOUNT, metrics=[Ratio()])


def in_an_eager_metric():
    model, mean = mlp(L.Dense(1)), keras.metrics.Mean(name="share")
    loop(lambda x, y: mse(model(x), y), model.weights, batches(X, AMOUNT, epochs=1))
    mean.update_state(tf.constant(0.0) / 0)  # at: in_an_eager_metric nan-metric


def missing_label():  # at: fit nan
    fit(mlp(L.Dense(1)), "mse", X, np.where(np.arange(384)[:, None] == 41, np.nan, AMOUNT))


def missing_in_a_dataset():  # at: step nan
    x, model = X.copy(), mlp(L.Dense(1))
    x[41, 2] = np.nan
    data = tf.data.Dataset.from_tensor_slices((x, AMOUNT)).shuffle(384).batch(32)
    loop(lambda x, y: mse(model(x), y), model.weights, data)


def missing_from_a_generator():  # at: fit nan
    def rows():
        yield from ((X[:32] * (np.nan if i == 2 else 2), AMOUNT[:32]) for i in range(4))

    shapes = tf.TensorSpec((32, 6)), tf.TensorSpec((32, 1))
    fit(mlp(L.Dense(1)), "mse", tf.data.Dataset.from_generator(rows, output_signature=shapes))


def made_in_a_map():
    def level(words, label):
        counts = tf.cast(words, "float32")
        return counts / tf.reduce_max(counts), label  # at: made_in_a_map nan

    words = np.where(np.arange(384)[:, None] == 37, 0, WORDS)
    data = tf.data.Dataset.from_tensor_slices((words, AMOUNT)).shuffle(384).map(level).batch(32)
    fit(net(L.Dense(1), shape=(5,)), "mse", data)


main(globals())
