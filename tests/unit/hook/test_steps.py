"""Counting steps, and what `tfsm` and the guard make of them."""

import gc
import weakref

import pytest

tf = pytest.importorskip("tensorflow")

from tfsm.hook.protocol import state  # noqa: E402

pytestmark = pytest.mark.slow


def improve(weight, x=1.0):
    with tf.GradientTape() as tape:
        loss = tf.sqrt(weight * x)
    weight.assign_sub(tape.gradient(loss, weight))
    return loss


@pytest.fixture(params=["eager", "graph"])
def update(request):
    return tf.function(improve) if request.param == "graph" else improve


def test_two_updates_in_an_iteration_are_one_step(engine, update):
    first, second, numbers = tf.Variable(9.0), tf.Variable(9.0), []
    for _ in range(2):
        for _ in "ab":
            update(first)
            update(second)
            numbers.append(state.step_number)
    assert numbers == [1, 2, 3, 4]


def test_an_inner_loop_of_methods_is_part_of_the_step(engine):
    class Pair:
        maker, critic = tf.Variable(90.0), tf.Variable(90.0)

        def make(self):
            improve(self.maker)

        def criticise(self):
            improve(self.critic)

    pair = Pair()
    for _batch in "ab":
        for _ in range(3):
            pair.criticise()
        pair.make()
    assert state.step_number == 2


def test_a_while_loop_and_calls_with_no_loop(engine, update):
    weight = tf.Variable(9.0)
    while state.step_number < 3:
        update(weight)
    update(weight)
    update(weight)
    assert state.step_number == 5


def test_a_tape_that_trains_nothing_is_no_step(engine):
    x = tf.constant(2.0)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = x * x
    tape.gradient(y, x)
    assert (state.step_number, engine.view()) == (0, None)


def test_the_view_has_the_gradients_from_before_the_update(engine, update):
    update(weight := tf.Variable(4.0, name="w"))
    view = engine.view()
    assert (float(view.loss), float(view.gradients["w"]), float(weight)) == (2, 0.25, 3.75)


def test_weights_of_one_name_are_told_apart(engine):
    weights = [tf.Variable(1.0, name="w"), tf.Variable(2.0, name="w")]
    with tf.GradientTape() as tape:
        loss = weights[0] * weights[1]
    tape.gradient(loss, weights[::-1])
    assert {name: float(g) for name, g in engine.view().gradients.items()} == {"w": 2, "w (2)": 1}


def test_the_guard_names_the_step_and_the_op(engine, update, tmp_path):
    weight = tf.Variable(9.0)
    with pytest.raises(state.NanFound):
        for x in (1.0, 1.0, -1.0):
            update(weight, tf.constant(x))
    report = (tmp_path / "nan-report.txt").read_text()
    assert "at step 3. It arose in the forward pass, in op Sqrt" in report


def test_a_dropped_model_is_not_kept_alive(engine):
    class Trainer:
        def __init__(self):
            self.weight = tf.Variable(9.0)

        @tf.function
        def step(self):
            return improve(self.weight)

    trainer = Trainer()
    trainer.step()
    weight = weakref.ref(trainer.weight)
    del trainer
    gc.collect()
    gc.collect()
    assert weight() is None
