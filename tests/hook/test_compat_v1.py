"""Code from before TensorFlow 2."""

import pytest

from stand_ins import hook_run
from stand_ins.hook_run import EXAMPLES, SCRIPTS
from stand_ins.launch import line_of

pytestmark = pytest.mark.slow
ESTIMATOR, SESSION = EXAMPLES / "estimator.py", SCRIPTS / "session.py"


def test_an_estimator_stops_at_each_step_with_values(tmp_path):
    run = hook_run.start(tmp_path, ESTIMATOR, "optimizer = ", tensorflow="2.15")
    seen = [
        (s.line, s.evaluate("features.ravel().tolist()"), s.evaluate("loss > 0"))
        for s in run.stops()
    ]
    line = line_of(ESTIMATOR, "optimizer = ")
    assert seen == [(line, f"[{n}.0, {n + 1}.0]", "True") for n in (1, 3, 5, 7)]
    run.ends(0)


def test_a_nan_in_an_estimator_names_the_line_that_built_the_op(tmp_path):
    options = {"tensorflow": "2.15", "debug": False, "on_nan": "fail"}
    run = hook_run.start(tmp_path, ESTIMATOR, hyperparameters={"shift": "-5"}, **options)
    run.ends(1, "at step 1. It arose in the forward pass, in op Log")
    assert f"line {line_of(ESTIMATOR, 'tf.math.log')}, in model_fn" in run.output


def test_session_code_stops_at_each_step_and_at_the_nan(start):
    run = start(SESSION, "# at: loss")
    seen = [(stop.line, stop.evaluate("scaled.tolist()")) for stop in run.stops()]
    line = line_of(SESSION, "# at: loss")
    assert seen == [(line, f"[{value}.0]") for value in (4, 2, -1, -1)]
    run.ends(0, "NaN reached the loss at step 3. It arose in the forward pass, in op Log")


def test_a_sound_weight_is_not_blamed(start):
    script = SCRIPTS / "session_references.py"
    run = start(script)
    assert [stop.line for stop in run.stops()] == [line_of(script, "# at: loss")]
    run.ends(0, "at step 2. It arose in the gradient of op Log")
