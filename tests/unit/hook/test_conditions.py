from types import SimpleNamespace

import pytest

from tfsm.hook.debugger import conditions


@pytest.mark.parametrize(
    ("condition", "steps"),
    [
        (" tfsm.step == 2 ", [2]),
        ("tfsm . step in (1, 3) or tfsm.step > 4", [1, 3, 5]),
        ("x.any() and tfsm.step in range(2, 5) and not tfsm.step % 2", [2, 4]),
        ("tfsm.step == 2 or x.any()", None),
        ("tfsm.step == limit", None),
        ("tfsm.step.real == 2", None),
        ("other.step == 2", None),
        ("tfsm.loss > 2", None),
        ("True", None),
        ("tfsm.step ==", None),
    ],
)
def test_the_steps_at_which_a_condition_may_hold(condition, steps):
    test = conditions.step_test(condition)
    names = [{"tfsm": SimpleNamespace(step=step)} for step in range(6)]
    assert (test and [step for step in range(6) if eval(test, names[step])]) == steps


@pytest.mark.parametrize("text", ["x > 1", "'tfsm' in name", "self.tfsm", "tfsm.step =="])
def test_a_text_that_does_not_read_tfsm_reaches_the_debugger_as_typed(text):
    assert conditions.rewrite(text) == text
