"""Looking changes nothing, and shows only what is true."""

import re

import pytest

from stand_ins.hook_run import SCRIPTS, results
from stand_ins.launch import line_of

pytestmark = pytest.mark.slow
FROZEN, EDITS, LOOKING = (SCRIPTS / f"{name}.py" for name in ("frozen", "edits", "looking"))
ONE_TENSORFLOW = pytest.mark.parametrize("tensorflow", ["2.21"], indirect=True)


def test_frozen_python_and_stateful_ops_train_as_with_no_stop(play):
    scenarios = "counter,numpy,in_map,stateful,with_generator,in_a_module,effects,file"
    undisturbed = play(FROZEN, scenarios, debug=False).ends(0)
    marks = ["counter", "numpy", "map", "stateful", "generator", "module", "effects", "file"]
    run = play(FROZEN, scenarios, *marks)
    assert len([stop.evaluate("tfsm.loss") for stop in run.stops()]) >= 24
    assert results(run) == results(undisturbed)
    assert run.output.count("Printed by the graph") == 3
    for words, text in {
        "The graph froze `calls` at": "self.calls += 1",
        "The graph froze `np.random.normal` at": "# at: numpy",
        "The graph froze `random.uniform` at": "# at: map",
        "draws from tf.random at": "# at: stateful",
        "uses `numbers` at": "next(numbers)",
        "writes a file at": "# at: file",
    }.items():
        assert run.output.count(f"{words} frozen.py:{line_of(FROZEN, text)}") == 1, run.output


@pytest.mark.parametrize(
    ("mark", "edit", "weight", "lines"),
    [
        ("early", "None", "3.000", 0),
        ("early", "self.rate.assign(1.001)", "3.003", 0),
        ("late", "self.rate.assign(1.001)", "3.002", 0),
        ("late", "self.weight.assign(7.0)", "9.000", 0),
        ("early", ("scale", "scale * 1.001"), "3.001", 0),
        ("early", "setattr(self, 'gain', 1.001)", "3.003", 1),
        ("late", "setattr(self, 'gain', 1.001)", "3.002", 1),
        ("early", "setattr(self.gate, 'gain', 1.001)", "3.003", 1),  # which hides the class's
    ],
)
def test_an_edit_holds_however_small(play, mark, edit, weight, lines):
    run = play(EDITS, "train", mark)
    stop = run.next_stop()
    stop.set_value(*edit) if isinstance(edit, tuple) else stop.evaluate(edit)
    run.ide.remove_breakpoint(stop.file, stop.line)
    stop.resume()
    assert results(run) == {"train": weight}
    assert len(run.said) == run.output.count("`gain` was changed") == lines


def test_the_loss_and_gradients_are_the_steps_own_in_it_and_after_it(play):
    run = play(LOOKING, "train", "model", "callback")
    shown = "tfsm.step, '%.4f' % tfsm.loss, '%.4f' % tf.norm([*tfsm.gradients.values()][0])"
    seen = {"call": [], "on_train_batch_end": []}
    for stop in run.stops():
        if stop.evaluate("tfsm.step > 0") == "True":  # Keras 3 first calls the model to build it
            seen[stop.function].append(stop.evaluate(shown))
            names = stop.evaluate("list(tfsm.weights), list(tfsm.gradients)")
            assert re.findall(r"net/(\w+/\w+)'", names) == 2 * [
                "high/bias", "high/kernel", "low/bias", "low/kernel"
            ]  # fmt: skip
        if len(seen["on_train_batch_end"]) == 1 and stop.function != "call":
            assert stop.evaluate("bool(abs(tfsm.loss - logs['loss']) < 1e-6)") == "True"
    assert len(set(seen["call"])) == 3
    assert seen["call"] == seen["on_train_batch_end"]
    assert results(run) == results(play(LOOKING, "train", debug=False))
    assert not run.said


def test_loss_scaling_does_not_show(play):
    run = play(LOOKING, "train,scaled", "callback")
    shown = "'%.3f %.3f' % (tfsm.loss, tf.norm([*tfsm.gradients.values()][0]))"
    seen = [stop.evaluate(shown) for stop in run.stops()]
    assert seen[0] == seen[3] and float(seen[0].split()[0]) > 0


@ONE_TENSORFLOW
def test_a_large_models_loss_is_computed_only_when_it_is_opened(play):
    run = play(LOOKING, "wide", "model")
    stop = next(stop for stop in run.stops() if "tfsm" in stop.variables())
    assert stop.open("tfsm")["loss"] == "computed when you open it"
    assert stop.open("tfsm", "loss")["value"].startswith("float32 () = ")
    assert any("low/kernel" in name for name in stop.open("tfsm", "gradients"))


def test_evaluate_shows_its_own_batch(play):
    run = play(LOOKING, "evaluate", "loss")
    seen = [stop.evaluate("len(tfsm.batch[0]), str(tfsm.loss)") for stop in run.stops()]
    assert seen[-1] == "(3, 'not known: evaluate() takes no training step')"


def test_looking_takes_no_batch(play):
    run = play(LOOKING, "pulling", "after")
    for stop in run.stops():
        assert stop.open("tfsm")["loss"].count("not known: the step cannot run again, as it pulls")
    assert results(run) == {"pulling": "[0, 1, 2]"}


def test_a_post_mortem_shows_the_state_of_the_failure(play):
    run = play(LOOKING, "failing")
    stop = run.next_stop()
    assert stop.line == line_of(LOOKING, "# at: failure")
    assert stop.evaluate("int(index), int(attempts)") == "(5, 2)"
    stop.resume()
    run.ends(1)


@ONE_TENSORFLOW
def test_rounding_that_adam_magnifies_is_not_called_a_difference(play):
    run = play(LOOKING, "no_result", "no result")
    assert len(list(run.stops())) == 3
    assert not run.ends(0).said
