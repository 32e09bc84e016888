"""A team's script runs unchanged in a container. process/test_as_it_is.py has the rest."""

import pytest

LINKED = """
import os, sys, boto3, matplotlib, pandas, scipy, sklearn
from common import units
data = os.environ["SM_CHANNEL_TRAIN_DATA"]
print("RESULT", data, open(f"{data}/extra/rows.txt").read(), units.metre(), sys.argv[5:])
print("SDK 2", os.listdir("/opt/ml/code") == os.listdir("."))
open("best.keras", "w")
"""
TWO_WORKERS = """
import keras, numpy as np, tensorflow as tf
with tf.distribute.MultiWorkerMirroredStrategy().scope():
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
x = np.ones((64, 4), "float32")
model.fit(tf.data.Dataset.from_tensor_slices((x, x[:, :1])).batch(16), verbose=0)
print("TRAINED on Keras", keras.__version__)
"""


def test_links_words_and_a_channel_with_a_dash(docked, image, tmp_path):
    docked.write("../code/units.py", "def metre():\n    return 1\n")
    docked.write("../rows/rows.txt", "rows")
    (docked / "training/common").symlink_to("../../code")
    (docked / "data/extra").symlink_to(tmp_path / "rows")
    (docked / "data/gone").symlink_to(tmp_path / "gone")
    docked.write("docker/Dockerfile", f"FROM {image}\nRUN mkdir -p /opt/ml/code\n")
    docked.set(image='"docker/Dockerfile"')
    docked.edit("tfsm.toml", 'train = "data"', 'train-data = "data"')
    docked.use_script(LINKED)
    linked = ("training/common/units.py", "return 1")
    click = docked.click_debug(None, "--", "-c", "it's $x", breakpoints=[linked])
    assert [stop.file for stop in click.stops()] == [docked / linked[0]]
    click.ends(0, """RESULT /opt/ml/input/data/train-data rows 1 ['-c', "it's $x"]""")
    for text in ("SDK 2 True", "data/gone leads to", "source folder: best.keras"):
        assert text in click.output


@pytest.mark.parametrize("keras2", ["false", "true"])
def test_fit_on_two_workers_names_the_setting_that_makes_it_work(docked, keras2):
    docked.use_script(TWO_WORKERS)
    docked.set(keras2=keras2, instances=2)
    run = docked.tfsm("train")
    run.wait_for("Starting")
    if keras2 == "true":
        assert run.ends(0).output.count("TRAINED on Keras 2.") == 2
    else:
        assert "custom loop" in run.ends(1, "Set keras2 = true").output


def test_a_containers_own_program_stops_and_finds_its_files(docked):
    program = "import json\nvalues = json.load(open('/opt/ml/input/config/hyperparameters.json'))\n"
    docked.write("training/train", f"#!/usr/bin/env python\n{program}pass  # here\n")
    docked.set(script='"training/train"')
    click = docked.click_debug(breakpoints=[("training/train", "# here")])
    stop = click.next_stop()
    assert (stop.file.name, stop.evaluate("int(values['epochs'])")) == ("train", "5")
    stop.resume()
    click.ends(0)
