"""One weight, with a gradient of 1 × gain × scale, for three steps."""

import tensorflow as tf
from scenario import main


class Gate:
    gain = 1.0


class Trainer:
    def __init__(self):
        self.weight, self.rate, self.gain = tf.Variable(0.0), tf.Variable(1.0), 1.0
        self.gate = Gate()

    @tf.function
    def step(self):
        scale = tf.constant(1.0)
        tape = tf.GradientTape()  # at: early
        with tape:
            loss = self.weight * self.gain * self.gate.gain * scale
        self.weight.assign_add(self.rate * tape.gradient(loss, self.weight))
        return loss  # at: late


def train():
    trainer = Trainer()
    for _ in range(3):
        trainer.step()
    return f"{trainer.weight.numpy():.3f}"


main(globals())
