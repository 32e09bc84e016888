"""Each row of docs/breakpoints.md, with real pydevd."""

import re
from collections import defaultdict

import pytest

from stand_ins import hook_run
from stand_ins.environments import python_with
from stand_ins.hook_run import EXAMPLES, SCRIPTS
from stand_ins.launch import line_of
from stand_ins.scripts import check_everywhere, marks

pytestmark = pytest.mark.slow
SEEDED = SCRIPTS / "seeded.py"


@pytest.mark.parametrize(
    ("tensorflow", "keras"),
    [("2.12", "keras.engine"), ("2.13", "keras.src.engine"), ("2.15", "keras.src.engine")]
    + [("2.21", "tf_keras"), ("newest", "keras.src.models")],
)
def test_every_kind_of_code_stops_with_values(tmp_path, tensorflow, keras):
    places = [(file, f"# at: {name}") for name, file, _ in marks(SCRIPTS)]
    variables = {"LEGACY": "1"} if keras == "tf_keras" else {}
    run = hook_run.start(
        tmp_path,
        SCRIPTS / "everywhere.py",
        *places,
        tensorflow=tensorflow,
        cold=True,
        environment=variables,
    )
    check_everywhere(run, SCRIPTS)
    assert f"] {keras}" in run.output


def result(run, name):
    return re.search(f"{name}: (.*)", run.ends(0).output)[1]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, tensorflow):
    folder = tmp_path_factory.mktemp("plain")
    return hook_run.start(folder, SEEDED, debug=False, tensorflow=tensorflow).ends(0)


@pytest.mark.xdist_group("seeded")
def test_a_breakpoint_added_during_fit_hits_next_and_changes_nothing(start, tmp_path, undisturbed):
    run = start(SEEDED, hyperparameters={"pause": str(tmp_path)})
    run.wait_for("After step 4")
    places = [(SEEDED, line_of(SEEDED, f"# at: {name}")) for name in ("layer", "map")]
    for place in places:
        run.ide.set_breakpoint(*place)
    run.ide.settle()
    (tmp_path / "go").touch()
    rows = defaultdict(list)
    for stop in run.stops():
        rows[stop.function].append(int(stop.evaluate("int(x[0, 0])")))
        if len(rows[stop.function]) == 2:
            run.ide.remove_breakpoint(stop.file, stop.line)
    assert rows["call"] == [16, 20]
    assert rows["prepare"][0] in (16, 20, 24)  # tf.data may have prefetched
    assert re.findall(r"Eager step (\d+)", run.output) == ["5", "6"]
    assert result(run, "Weights") == result(undisturbed, "Weights")


@pytest.mark.xdist_group("seeded")
@pytest.mark.parametrize("together", ["1", "5"])
def test_from_step_gives_that_steps_batch_and_weights(start, undisturbed, tensorflow, together):
    options = {"from_step": 11, "hyperparameters": {"steps-per-execution": together}}
    run = start(SEEDED, "# at: layer", **options)
    stop = run.next_stop()
    assert stop.evaluate("int(x[0, 0]), tfsm.step, int(tfsm.batch[0][0, 0])") == "(40, 11, 40)"
    assert stop.evaluate("list(tfsm.weights) == sorted(tfsm.weights)") == "True"
    kernel = "sequential/dense/kernel" if tensorflow == "2.21" else "dense/kernel"
    total = stop.evaluate(f"'%.6f' % tf.reduce_sum(tfsm.weights[{kernel!r}])")
    assert total == result(undisturbed, "After step 10")
    assert stop.evaluate("float(tfsm.loss) > 0, len(tfsm.gradients)") == "(True, 4)"
    assert stop.variables()["shrunk"].startswith("float32 (4, 3), min 0.00")
    stop.resume()
    assert len(list(run.stops())) == 1
    assert result(run, "Weights") == result(undisturbed, "Weights")


@pytest.mark.xdist_group("seeded")
@pytest.mark.parametrize("change", ["None", "model.weights[0].assign(model.weights[0] * 0)"])
def test_stops_at_every_step_keep_the_result_but_the_users_change_counts(
    start, undisturbed, change
):
    run = start(SEEDED, "# at: layer", "# at: map")
    assert len([stop.evaluate(change) for stop in run.stops()]) == 24
    assert (result(run, "Weights") == result(undisturbed, "Weights")) == (change == "None")


def test_conditions_and_stepping(start):
    run = start(SEEDED, hyperparameters={"xla": "yes"})
    line = line_of(SEEDED, "shrunk = x / 50")
    run.ide.set_breakpoint(SEEDED, line, condition="x[0, 0] == 8")
    run.next_stop().step_over()
    stop = run.next_stop()
    assert (stop.line, stop.evaluate("'%.2f' % shrunk[0, 0]")) == (line + 1, "0.16")
    stop.resume()
    run.ends(0, "XLA is off for this run")


def test_stepping_into_a_function_from_traced_code(start, tmp_path):
    script = tmp_path / "source" / "steps.py"
    script.parent.mkdir()
    script.write_text(
        "import tensorflow as tf\n"
        "def halve(y):\n    return y / 2\n"
        "@tf.function\ndef outer(x):\n    return halve(x)  # here\n"
        "outer(tf.constant(6.0))\n"
    )
    run = start(script, "# here")
    run.next_stop().step_into()
    stop = run.next_stop()
    assert (stop.function, stop.line, stop.evaluate("float(y)")) == ("halve", 3, "6.0")
    stop.resume()
    run.ends(0)


@pytest.fixture
def endless(tmp_path):
    script = tmp_path / "source" / "endless.py"
    script.parent.mkdir()
    script.write_text(
        "import tensorflow as tf\n"
        "model = tf.keras.Sequential([tf.keras.layers.Dense(1)])\n"
        "model.compile('sgd', 'mse')\n"
        "rows = tf.data.Dataset.from_tensors(([[1.0]], [[1.0]])).repeat()\n"
        "model.fit(rows, steps_per_epoch=9, epochs=10**6, verbose=2)\n"
    )
    return script


def test_stepping_into_fit_opens_keras_and_nothing_that_the_hook_uses(start, endless):
    run = start(endless, "model.fit(")
    run.next_stop().step_into()
    stop = run.next_stop()
    assert "keras" in stop.file.parts and stop.function == "error_handler"  # its wrapper of fit()
    assert stop.files[1] == endless and stop.evaluate("fn.__name__") == "fit"


def test_pause_in_the_midst_of_training_is_on_the_users_line(start, endless):
    run = start(endless, on_nan="", all_rules=False)
    run.wait_for("Epoch 3/")
    run.ide.pause()
    stop = run.next_stop()
    assert (stop.file, stop.line, stop.evaluate("len(model.layers)")) == (endless, 5, "1")
    epochs = run.output.count("Epoch")
    stop.resume()
    run.wait_for(f"Epoch {epochs + 9}/")


def test_a_breakpoint_in_library_code_hits(tmp_path):
    keras = next(python_with("2.21").parents[1].glob("**/site-packages/keras"))
    dense = (keras / "src/layers/core/dense.py", "x = ops.add(x, self.bias)")
    callbacks = (keras / "src/callbacks/history.py", "self.epoch.append(epoch)")
    run = hook_run.start(tmp_path, EXAMPLES / "custom_layer.py", dense, callbacks)
    seen = [
        stop.evaluate("x.numpy().shape" if stop.file == dense[0] else "epoch")
        for stop in run.stops()
    ]
    assert seen == ["(16, 1)"] * 4 + ["0"] + ["(16, 1)"] * 4 + ["1"]
    run.ends(0)


def test_symbolic_stops_can_be_turned_on(start):
    places = ["# at: layer", "# at: map"]
    run = start(SEEDED, *places, symbolic_stops=True)
    symbolic = {
        stop.function
        for stop in run.stops()
        if stop.variables()["x"].endswith("(None, 3) symbolic")
    }
    assert symbolic == {"call", "prepare"}
    run.ends(0)


def test_the_layer_example(tmp_path):
    run = hook_run.start(tmp_path, EXAMPLES / "custom_layer.py", "return inputs * openness")
    seen = [stop.variables()["openness"] for stop in run.stops()]
    assert len(seen) == 8
    assert seen[0] == "float32 (4,) = [0.5, 0.5, 0.5, 0.5], min 0.5, max 0.5, 0 NaN, 0 Inf"
    run.ends(0)


def test_the_pipeline_example(start):
    places = ["return row.numpy() + noise", "return noisy,"]
    run = start(EXAMPLES / "py_function_pipeline.py", *places)
    seen = [(stop.function, stop.evaluate("len(row.numpy())")) for stop in run.stops()]
    assert sorted(seen) == [("add_noise", "4")] * 32 + [("prepare", "4")] * 32
    run.ends(0)


def test_a_pipeline_can_still_be_checkpointed_saved_and_distributed(start):
    run = start(SCRIPTS / "datasets.py", "# here")
    assert list(run.stops())
    run.ends(0, "All as without a debugger")


def test_each_replica_stops_and_so_does_its_nan(start):
    script = SCRIPTS / "replicas.py"
    run = start(script, "# at: layer")
    layer, nan = (line_of(script, f"# at: {name}") for name in ("layer", "nan"))
    seen = [(stop.line, stop.evaluate("int(x[0, 0])")) for stop in run.stops()]
    assert seen == [(layer, "0"), (layer, "2"), (layer, "4"), (layer, "6"), (nan, "6")]
    run.ends(0, "NaN reached the loss at step 2. It arose in the forward pass, in op Log")


def test_a_breakpoint_that_cannot_stop_is_explained(start, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import tensorflow as tf\n"
        "def spread(n):\n"
        "    return tf.data.Dataset.range(n)\n"
        "@tf.function\n"
        "def twice(x):\n"
        "    return x * 2\n"
        "print(len(list(tf.data.Dataset.range(3).interleave(spread))))\n"
        "twice.get_concrete_function(tf.TensorSpec([]))(tf.constant(1.0))\n"
    )
    run = start(script, "range(n)", "x * 2")
    run.ends(0, "script.py:3 cannot stop: TensorFlow runs this Dataset.interleave() function only")
    run.ends(0, "script.py:6 cannot stop when the script calls a concrete function")


@pytest.mark.parametrize(
    ("sabotage", "message"),
    [
        (
            "pydevd_private.breakpoints = lambda: None",
            "breakpoints cannot be read, so everything runs eagerly",
        ),
        (
            "pydevd_private._module = lambda name: __import__('gone')",
            "Off with these library versions",
        ),
    ],
)
def test_training_goes_on_when_private_names_are_gone(start, tmp_path, sabotage, message):
    script = tmp_path / "script.py"
    example = (EXAMPLES / "custom_layer.py").read_text()
    for name, in_keras_2 in {"keras.ops": "keras.activations", "keras.KerasTensor": "any"}.items():
        example = example.replace(name, in_keras_2)
    script.write_text(f"from tfsm.hook.adapters import pydevd_private\n{sabotage}\n{example}")
    run = start(script, "return inputs * openness")
    assert [stop.evaluate("inputs.numpy().shape") for stop in run.stops()] == ["(16, 4)"] * 8
    run.ends(0, message)
