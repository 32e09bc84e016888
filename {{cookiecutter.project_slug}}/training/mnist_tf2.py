"""Train a digit classifier on SageMaker's contract: SM_* variables in, a saved model out."""

import argparse
import os
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

# The debug hook. Only `tfsm debug` sets this variable, so the same file runs in the cloud
# and under plain Python. It is optional: a script without it gets it from the launcher.
if port := os.environ.get("TFSM_DEBUG_PORT"):
    import pydevd_pycharm

    pydevd_pycharm.settrace("127.0.0.1", port=int(port), suspend=False)

PROJECT = Path(__file__).resolve().parent.parent


class Standardize(keras.layers.Layer):
    """Give each image zero mean and unit variance."""

    def call(self, images: tf.Tensor) -> tf.Tensor:
        mean = tf.reduce_mean(images, axis=[1, 2], keepdims=True)
        deviation = tf.math.reduce_std(images, axis=[1, 2], keepdims=True)
        return (images - mean) / (deviation + 1e-6)


def parse_args() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--learning-rate", type=float, default=0.002)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--train", default=os.environ.get("SM_CHANNEL_TRAIN", PROJECT / "data"))
    parser.add_argument(
        "--sm-model-dir", default=os.environ.get("SM_MODEL_DIR", PROJECT / "output" / "model")
    )
    return parser.parse_known_args()


def scale(images: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    pixels = tf.cast(images, tf.float32) / 255.0
    return pixels, labels


def load_data(folder: Path, batch_size: int) -> tuple[tf.data.Dataset, tf.data.Dataset]:
    """Read the full set if `tfsm data` has fetched it, and the sample otherwise."""
    full = folder / "mnist-full.npz"
    with np.load(full if full.exists() else folder / "mnist.npz") as digits:
        train = tf.data.Dataset.from_tensor_slices((digits["x_train"], digits["y_train"]))
        test = tf.data.Dataset.from_tensor_slices((digits["x_test"], digits["y_test"]))
    return (
        train.shuffle(10_000).batch(batch_size).map(scale).prefetch(tf.data.AUTOTUNE),
        test.batch(batch_size).map(scale),
    )


def build_model(learning_rate: float = 0.002) -> keras.Model:
    """Take 28 x 28 pixels from 0 to 1, and give each digit's probability."""
    model = keras.Sequential(
        [
            keras.Input((28, 28)),
            Standardize(),
            keras.layers.Reshape((28, 28, 1)),
            keras.layers.Conv2D(8, 5, strides=2, activation="relu"),
            keras.layers.Flatten(),
            keras.layers.Dense(64, activation="relu"),
            keras.layers.Dropout(0.2),
            keras.layers.Dense(10, activation="softmax"),
        ]
    )
    model.compile(
        optimizer=keras.optimizers.Adam(learning_rate),
        loss="sparse_categorical_crossentropy",
        metrics=["accuracy"],
    )
    return model


def checkpoints() -> list[keras.callbacks.Callback]:
    """Save after each epoch. After an interruption, go on with those weights and that optimizer."""
    if not (folder := os.environ.get("TFSM_CHECKPOINT_DIR")):  # SageMaker keeps it in S3
        return []
    own = os.path.join(folder, os.environ["SM_CURRENT_HOST"])
    return [keras.callbacks.BackupAndRestore(own, double_checkpoint=True, delete_checkpoint=False)]


def export(model: keras.Model, folder: Path) -> None:
    """TensorFlow Serving wants a SavedModel in a numbered folder."""
    model.export(str(folder / "1"), verbose=False)


def main() -> None:
    args, _ = parse_args()
    keras.utils.set_random_seed(args.seed)
    train, test = load_data(Path(args.train), args.batch_size)

    model, callbacks = build_model(args.learning_rate), checkpoints()
    model.fit(train, epochs=args.epochs, callbacks=callbacks, shuffle=False, verbose=2)

    _, accuracy = model.evaluate(test, verbose=0)
    print(f"Test accuracy: {accuracy:.4f}")
    export(model, Path(args.sm_model_dir))


if __name__ == "__main__":
    main()
