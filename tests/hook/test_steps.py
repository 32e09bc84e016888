"""What counts as a step, and what the guard makes of it."""

import pytest

from stand_ins.hook_run import SCRIPTS
from stand_ins.launch import line_of

pytestmark = pytest.mark.slow
LOOPS = SCRIPTS / "loops.py"
ONE_TENSORFLOW = pytest.mark.parametrize("tensorflow", ["2.21"], indirect=True)


@pytest.mark.parametrize(
    ("scenario", "mark"), [("several_tapes", "tapes"), ("inner_loop", "inner")]
)
def test_a_step_is_one_iteration(play, scenario, mark):
    run = play(LOOPS, scenario, mark, from_step=3)
    assert [stop.evaluate("iteration, tfsm.step") for stop in run.stops()] == ["(3, 3)", "(4, 4)"]
    run.ends(0)


@ONE_TENSORFLOW
@pytest.mark.parametrize(
    ("scenario", "words"),
    [("no_tape", "NaN reached the weight"), ("no_step", "watched no training step")],
)
def test_stop_on_nan_does_not_pass_by_seeing_nothing(play, scenario, words):
    play(LOOPS, scenario, debug=False, on_nan="fail").ends(1, words)


@ONE_TENSORFLOW
@pytest.mark.parametrize("scenario", ["in_memory", "on_disk"])
def test_a_large_models_damage_is_traced_to_its_step(play, scenario):
    run = play(LOOPS, scenario)
    stop = run.next_stop()
    assert stop.line == line_of(LOOPS, "# at: late")
    state = "tfsm.step, int(row), float(rate), bool(np.isfinite(table).all())"
    assert stop.evaluate(state) == "(32, 31, 0.25, True)"
    stop.resume()
    run.ends(0, "NaN reached the weight table at step 32. It arose in the gradient of op Sqrt")
