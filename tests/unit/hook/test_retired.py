"""Released functions still do their work, under their old names."""

import pytest

tf = pytest.importorskip("tensorflow")

from tfsm.hook.nan import eager_guard, graph_guard, origin, values  # noqa: E402

from tfsm.hook import functions, rounding, steps, variables_pane  # noqa: E402
from tfsm.hook.shared import state  # noqa: E402

pytestmark = pytest.mark.slow


def test_a_step_is_run_counted_and_restored(engine):
    weight, x = tf.Variable(1.0), tf.constant(2.0)

    @tf.function
    def step(x):
        with tf.GradientTape() as tape:
            loss = weight * x
        weight.assign_sub(tape.gradient(loss, weight))

    saved = values.snapshot([weight])
    call, concrete = functions.Call(step, (x,), {}), step.get_concrete_function(x)
    assert graph_guard.can_replay(call)
    steps.run_function(call, concrete, [x])
    graph_guard.of(concrete, [x]).run(call, [x], "the batch", None)
    assert (variables_pane.current().step, variables_pane.current().batch) == (2, "the batch")
    rounding.run_eagerly(call, concrete, [x], [weight])
    assert float(weight) == -5
    values.restore(saved)
    assert float(weight) == 1


def test_a_finding_is_reported(engine, tmp_path):
    with pytest.raises(state.NanFound):
        origin.report(origin.Finding("Damage", "A cause.", []), 7, [])
    assert (tmp_path / "nan-report.txt").read_text() == "Damage at step 7. A cause.\n"


def test_an_update_is_checked(engine):
    weight = tf.Variable(1.0)
    with tf.GradientTape() as tape:
        loss = weight * 2
    weight.assign_sub(tape.gradient(loss, weight) / 0)
    with pytest.raises(state.NanFound):
        eager_guard.check_weights()
