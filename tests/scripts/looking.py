"""Places from which to look at `tfsm`."""

import tensorflow as tf
from scenario import X, Y, fit, keras, main, model_with


class Net(keras.Model):
    def __init__(self, width):
        super().__init__(name="net")
        self.low, self.high = (
            keras.layers.Dense(width, name="low"),
            keras.layers.Dense(1, name="high"),
        )

    def call(self, x):
        hidden = self.low(x)
        self.add_loss(tf.reduce_sum(hidden**2))
        if hasattr(keras, "random"):
            hidden += keras.random.normal(tf.shape(hidden))
        return self.high(hidden)  # at: model


class Watch(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        return logs  # at: callback


def train(wrap=lambda optimizer: optimizer):
    model = Net(3)
    model.compile(wrap(keras.optimizers.SGD(0.1)), "mse")
    return fit(model, callbacks=[Watch()])


def scaled():
    return train(keras.mixed_precision.LossScaleOptimizer)


def wide():
    model = Net(100_000)
    model.compile("sgd", "mse")
    model.fit(X[:4], Y[:4], verbose=0)


def squared(truth, guess):
    return tf.square(truth - guess)  # at: loss


def evaluate():
    model = model_with(loss=squared)
    model.fit(X[:4], Y[:4], verbose=0)
    model.evaluate(X[9:], Y[9:], verbose=0)


def pulling():
    numbers, weight, taken = (
        iter(tf.data.Dataset.range(9, output_type="float32")),
        tf.Variable(1.0),
        [],
    )

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            x = next(numbers)
            loss = weight * x
        weight.assign_sub(tape.gradient(loss, weight))
        return x

    for _ in range(3):
        taken.append(int(step()))
        # at: after
    return taken


def no_result():
    model, adam = model_with(keras.layers.BatchNormalization()), keras.optimizers.Adam()

    @tf.function
    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(model(x / 7, training=True) ** 2)  # at: no result
        adam.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)

    for x in tf.split(X, 3):
        step(x)


def failing():
    attempts = tf.Variable(0)

    @tf.function
    def step(index):
        attempts.assign_add(1)
        return tf.gather([1.0, 2.0], index + 0 * attempts)  # at: failure

    for index in (1, 5):
        step(tf.constant(index))


main(globals())
