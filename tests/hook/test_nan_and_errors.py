"""Stops that need no breakpoint."""

import pytest

from stand_ins.hook_run import SCRIPTS
from stand_ins.launch import line_of

pytestmark = pytest.mark.slow
NANS, ERRORS = SCRIPTS / "nans.py", SCRIPTS / "errors.py"
FORWARD = "NaN reached the loss at step 2. It arose in the forward pass, in op Log"
# The line that each scenario stops on, the report, and an expression that is true there.
FINDINGS = {
    "forward": ("forward", f"{FORWARD} in layer suspect (Apply).", "margin[3, 1] == -4"),
    "several_steps_per_call": ("forward", FORWARD, "tfsm.batch[0][0, 0] == 9"),
    "gradient": (
        "gradient",
        "at step 3. It arose in the gradient of op Sqrt in layer suspect",
        "x[1, 0] == 0",
    ),
    "infinite_loss": (
        "infinite loss",
        "Inf reached the loss at step 1. It arose in the forward pass, in op Exp",
        "y[0, 0] == 1",
    ),
    "bad_input": (
        "input",
        "at step 2. It came in with the input data: NaN in row 2 of the batch",
        "np.isnan(tfsm.batch[0][2, 1])",
    ),
    "irreproducible": (
        "irreproducible",
        "at step 2. A replay of the step did not reproduce it",
        "tfsm.step == 2",
    ),
    "own_batch": ("own batch", "at step 2. The step cannot be replayed", "tfsm.step == 2"),
    "iterator_argument": ("forward", FORWARD, "tfsm.batch[0, 0] == 9"),
    "graph_loop": ("forward", FORWARD, "tfsm.batch[0, 0] == 9"),
    "eager_loop": ("forward", FORWARD, "x[0, 0] > 8.9"),
    "eager_loop_gradient": (
        "gradient",
        "reached the weight w at step 2. It arose in the gradient of op Sqrt",
        "x[0, 0] == 0",
    ),
}
WEIGHTS_ARE_WHOLE = (
    "len(tfsm.weights) and all(np.isfinite(w.numpy()).all() for w in tfsm.weights.values())"
)


EACH_TENSORFLOW = pytest.mark.parametrize("tensorflow", ["2.21", "2.15", "newest"], indirect=True)


@EACH_TENSORFLOW
@pytest.mark.parametrize("scenario", FINDINGS)
def test_a_nan_stops_on_its_line(start, tmp_path, scenario):
    mark, report, expression = FINDINGS[scenario]
    run = start(NANS, hyperparameters={"scenario": scenario})
    stop = run.next_stop()
    assert (stop.file, stop.line) == (NANS, line_of(NANS, f"# at: {mark}")), run.output
    assert stop.evaluate(f"bool({expression})") == "True"
    assert stop.evaluate(WEIGHTS_ARE_WHOLE) == "True"
    assert report in (tmp_path / "nan-report.txt").read_text()
    stop.resume()
    run.ends(0)


@EACH_TENSORFLOW
@pytest.mark.parametrize("scenario", ["mask", "loss_scaling"])
def test_what_only_looks_like_one_raises_no_alarm(start, scenario):
    assert "reached the" not in start(NANS, hyperparameters={"scenario": scenario}).ends(0).output


@pytest.mark.parametrize("scenario", ["layer", "filtered", "mapped", "generator"])
def test_an_uncaught_error_stops_in_the_users_deepest_frame(start, scenario):
    run = start(ERRORS, hyperparameters={"scenario": scenario})
    stop = run.next_stop()
    assert (stop.line, stop.reason) == (line_of(ERRORS, f"# at: {scenario}"), 122), run.output
    assert stop.evaluate("int(culprit)") == "3"
    stop.resume()
    run.ends(1, "Traceback")
