"""Tests of any entry script that has build_model() and export(). They need no data or Docker."""

import ast
import importlib
from pathlib import Path

import numpy as np
import pytest

from tfsm.project import settings

SCRIPT = settings.load(Path(__file__).resolve().parent.parent, require_data=False).script


@pytest.fixture
def script():
    functions = {getattr(node, "name", "") for node in ast.parse(SCRIPT.read_bytes()).body}
    if not {"build_model", "export"} <= functions:
        pytest.skip(f"{SCRIPT.name} lacks build_model() or export().")
    return importlib.import_module(SCRIPT.stem)


@pytest.fixture
def model(script):
    import keras

    keras.utils.set_random_seed(0)
    return script.build_model()


@pytest.fixture
def batch(model):
    """Random inputs and constant labels. A few real rows serve even better."""
    inputs = np.random.default_rng(0).random((16, *model.input_shape[1:]), dtype="float32")
    return inputs, np.ones(16, dtype="float32")


def loss(model, batch):
    return model.evaluate(*batch, verbose=0, return_dict=True)["loss"]


def test_a_step_on_one_batch_lowers_the_loss(model, batch):
    before = loss(model, batch)
    model.train_on_batch(*batch)
    assert loss(model, batch) < before


def test_the_saved_model_predicts_as_the_trained_one(script, model, batch, tmp_path):
    import tensorflow as tf

    model.train_on_batch(*batch)
    script.export(model, tmp_path)
    saved = tf.saved_model.load(str(tmp_path / "1"))
    [served] = saved.signatures["serving_default"](tf.constant(batch[0])).values()
    np.testing.assert_allclose(served, model.predict(batch[0], verbose=0), atol=1e-5)
