"""What PyCharm sends with a breakpoint: a function's name, a condition and a log expression."""

import pytest

from stand_ins.hook_run import SCRIPTS, results

pytestmark = pytest.mark.slow
SCRIPT = SCRIPTS / "conditions.py"


@pytest.fixture
def run_with(start):
    def run_with(scenario, *breakpoints, **fields):
        places = [(SCRIPT, f"# at: {mark}", *rest) for mark, *rest in breakpoints]
        fields["all_rules"] = False  # their looks are eager runs too
        return start(SCRIPT, *places, hyperparameters={"scenarios": scenario}, **fields)

    return run_with


def test_a_lambda_inside_a_function_stops(run_with):
    run = run_with("in_a_lambda", ["lambda"])
    seen = [stop.evaluate("tuple(x.shape)") for stop in run.stops() if stop.function == "<lambda>"]
    assert seen == ["(4, 2)"] * 3
    run.ends(0)


@pytest.mark.parametrize(
    ("scenario", "eager_runs"), [("in_fit", 1), ("in_a_map", 1), ("in_a_loop", 9)]
)
def test_a_condition_on_the_step_is_decided_ahead_of_it(run_with, scenario, eager_runs):
    run = run_with(scenario, ["layer", "tfsm.step == 5"])
    assert [stop.evaluate("tfsm.step, hasattr(x, 'numpy')") for stop in run.stops()] == [
        "(5, True)"
    ]
    assert run.ends(0).output.count("<eager>") == eager_runs
    assert not run.said and "Error" not in run.output


def test_other_terms_are_evaluated_only_in_those_steps_and_change_nothing(run_with):
    undisturbed = results(run_with("in_fit", debug=False))
    condition = "tfsm.step % 4 == 0 and tfsm.loss > 0 and tfsm.batch[0][0, 0] > 0.5"
    run = run_with("in_fit", ["before", "tfsm.step > 0"], ["layer", condition])
    assert [stop.evaluate("tfsm.step") for stop in run.stops()] == ["8"]
    assert results(run) == undisturbed and "Error" not in run.output


def test_a_step_that_never_comes_is_no_limit_of_ours(run_with):
    run = run_with("in_fit", ["layer", "tfsm.step == 100"]).ends(0)
    assert not run.said and "<eager>" not in run.output


def test_logpoints(run_with):
    log = "f'{tfsm.step}: {[len(tfsm.weights) * n for n in x.shape]}'"
    run = run_with("in_fit", ["before", None, "tfsm.step"], ["layer", "tfsm.step < 3", log])
    assert [stop.message for stop in run.stops()] == ["0", "1: [16, 8]", "2: [16, 8]"]
    run.ends(0)
