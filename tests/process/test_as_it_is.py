"""A team's script runs unchanged, with no Docker. container/test_as_it_is.py has the rest."""

import json
import re

import pytest

from stand_ins.environments import python_with

pytestmark = pytest.mark.slow
SHOWS = "import json, os, sys\nprint('RESULT', json.dumps([{}]))\n"
SAVES = """
import os, keras, numpy as np, tensorflow as tf
from keras.layers import Dense
class Twice(keras.layers.Layer):
    def call(self, rows):
        return rows * 2
model = tf.keras.Sequential([tf.keras.Input((2,)), Twice(), Dense(1)])
model.compile("sgd", "mse")
model.fit(np.ones((8, 2)), np.ones(8), verbose=0)
model.save(os.environ["SM_MODEL_DIR"] + "/1")
"""


def result(project, *words):
    run = project.tfsm("train", "--target", "process", *words).ends(0)
    return json.loads(re.search("RESULT (.*)", run.output)[1])


def test_any_command_line_arrives_as_typed(project):
    project.use_script(SHOWS.format("*sys.argv[1:]"))
    project.set(arguments='["fit", "--amp"]')
    pairs = ["--epochs", "5", "--batch-size", "64"]
    assert result(project) == [*pairs, "fit", "--amp"]
    words = ["-c", "x", "--units", "64", "32", "+model.depth=3", "", "it's $HOME", "--", "--help"]
    assert result(project, "--", *words) == pairs + words
    words = ["--gin", "a=1", "--gin", "b=2", "--shift=-x", "--jit=false"]
    assert result(project, "--", *words) == [*pairs, *words, "fit", "--amp"]


@pytest.mark.parametrize(
    ("script", "source"),
    [("acme.train", "."), ("src/acme/train.py", "."), ("acme.train", "src/acme"), ("acme", "src")],
)
def test_a_module_runs_as_python_m_would_run_it(project, script, source):
    project.write("src/acme/__init__.py", "VALUE = 3")
    text = "from . import VALUE\n" + SHOWS.format("__name__, __spec__.name, VALUE")
    name = "__main__" if script == "acme" else "train"
    project.write(f"src/acme/{name}.py", text)
    project.set(script=f'"{script}"', source=f'"{source}"')
    assert result(project) == ["__main__", f"acme.{name}", 3]


def test_variables_that_are_read_at_the_start_take_effect(project):
    project.edit(
        "tfsm.toml", "[environment]", '[environment]\nPYTHONHASHSEED = 0\nLD_LIBRARY_PATH = "/x"'
    )
    started_with = "b'LD_LIBRARY_PATH=/x' in open('/proc/self/environ', 'rb').read()"
    project.use_script(SHOWS.format(f"sys.flags.hash_randomization, {started_with}"))
    assert result(project) == [0, True]
    project.click_debug(
        "Debug without Docker", breakpoints=[("training/mnist_tf2.py", "print")]
    ).next_stop()


def test_a_script_for_sdk_2_gets_its_arguments_and_variables(project):
    project.edit(
        "tfsm.toml", "epochs = 5\nbatch-size = 64", "k = 3\nfast = true\nsizes = { a = 1 }"
    )
    shown = "os.environ['SM_MODULE_NAME'], json.loads(os.environ['SM_TRAINING_ENV'])['is_master']"
    shown += ", os.path.isdir(os.environ['SM_OUTPUT_INTERMEDIATE_DIR']), *sys.argv[1:]"
    project.use_script(SHOWS.format(shown))
    assert result(project) == [
        "mnist_tf2",
        True,
        True,
        "-k",
        "3",
        "--fast",
        "True",
        "--sizes",
        "a=1",
    ]


def test_files_written_into_the_source_folder_are_named(project):
    project.use_script("import os; os.makedirs('ckpt', exist_ok=True); open('ckpt/1.keras', 'w')")
    for _ in range(2):
        run = project.tfsm("train", "--target", "process").ends(0, "source folder: ckpt/1.keras.")
        assert "Done" in run.output.splitlines()[-1]
    project.use_script("import helper")
    project.write("training/helper.py", "")
    assert "source folder" not in project.tfsm("train", "--target", "process").ends(0).output


def test_a_script_for_keras_2_is_told_of_the_setting_and_runs_with_it(project):
    project.python = python_with("2.21")
    project.use_script(SAVES)
    said = project.tfsm("train", "--target", "process").ends(1).output
    assert said.index("keras2 = true") < said.index("Traceback") < said.rindex("keras2 = true")

    project.set(keras2="true")
    click = project.click_debug(
        "Debug without Docker", breakpoints=[("training/mnist_tf2.py", "* 2")]
    )
    assert [stop.variables()["rows"] for stop in click.stops()] == [
        "float32 (8, 2), min 1, max 1, 0 NaN, 0 Inf"
    ]
    assert "keras2" not in click.ends(0).output
    assert (project.outputs()[-1] / "model/1/saved_model.pb").exists()
