"""The entry script. SageMaker names the data's and the model's folders in SM_* variables."""

import argparse
import os
from pathlib import Path

import keras
import numpy as np


def parse_args() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--train", default=os.environ.get("SM_CHANNEL_TRAIN", "data"))
    parser.add_argument("--sm-model-dir", default=os.environ.get("SM_MODEL_DIR", "output/model"))
    return parser.parse_known_args()


def load_data(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """Made-up rows. Read your own from `folder`."""
    inputs = np.random.default_rng(0).normal(size=(1024, 4)).astype("float32")
    return inputs, inputs.sum(axis=1, keepdims=True)


def build_model() -> keras.Model:
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.compile(optimizer=keras.optimizers.SGD(0.05), loss="mse")
    return model


def export(model: keras.Model, folder: Path) -> None:
    """TensorFlow Serving wants a SavedModel in a numbered folder."""
    model.export(str(folder / "1"), verbose=False)


def main() -> None:
    args, _ = parse_args()
    inputs, labels = load_data(Path(args.train))
    model = build_model()
    model.fit(inputs, labels, batch_size=args.batch_size, epochs=args.epochs, verbose=2)
    export(model, Path(args.sm_model_dir))


if __name__ == "__main__":
    main()
