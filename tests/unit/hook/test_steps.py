"""Counting steps, and what `tfsm` and the checks make of them."""

import dataclasses
import gc
import weakref

import pytest

tf = pytest.importorskip("tensorflow")

from tfsm.hook.model.run import RunEnded  # noqa: E402

pytestmark = pytest.mark.slow


def improve(weight, x=1.0):
    with tf.GradientTape() as tape:
        loss = tf.sqrt(weight * x)
    weight.assign_sub(tape.gradient(loss, weight))
    return loss


@pytest.fixture(params=["eager", "graph"])
def update(request):
    return tf.function(improve) if request.param == "graph" else improve


def test_two_updates_in_an_iteration_are_one_step(hook, update):
    first, second, numbers = tf.Variable(9.0), tf.Variable(9.0), []
    for _ in range(2):
        for _ in "ab":
            update(first)
            update(second)
            numbers.append(hook.steps.run.step)
    assert numbers == [1, 2, 3, 4]


def test_an_inner_loop_of_methods_is_part_of_the_step(hook):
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
    assert hook.steps.run.step == 2


def test_a_while_loop_and_calls_with_no_loop(hook, update):
    weight = tf.Variable(9.0)
    while hook.steps.run.step < 3:
        update(weight)
    update(weight)
    update(weight)
    assert hook.steps.run.step == 5


def test_a_tape_that_trains_nothing_is_no_step(hook):
    x = tf.constant(2.0)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = x * x
    tape.gradient(y, x)
    assert (hook.steps.run.step, hook.view()) == (0, None)


def test_the_view_has_the_gradients_from_before_the_update(hook, update):
    update(weight := tf.Variable(4.0, name="w"))
    view = hook.view()
    assert (float(view.loss), float(view.gradients["w"]), float(weight)) == (2, 0.25, 3.75)


def test_weights_of_one_name_are_told_apart(hook):
    weights = [tf.Variable(1.0, name="w"), tf.Variable(2.0, name="w")]
    with tf.GradientTape() as tape:
        loss = weights[0] * weights[1]
    tape.gradient(loss, weights[::-1])
    assert {name: float(g) for name, g in hook.view().gradients.items()} == {"w": 2, "w (2)": 1}


def test_a_nan_names_the_step_and_the_op(hook, update, tmp_path):
    weight = tf.Variable(9.0)
    with pytest.raises(RunEnded):
        for x in (1.0, 1.0, -1.0):
            update(weight, tf.constant(x))
    report = (tmp_path / "nan-report.txt").read_text()
    assert "at step 3. It arose in the forward pass, in op Sqrt" in report


def test_a_dropped_model_is_not_kept_alive(hook):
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


def test_nor_are_the_weights_of_an_eager_loop(hook):
    def train():
        weight = tf.Variable(9.0)
        for _ in range(3):
            improve(weight)
        return weakref.ref(weight)

    hook.steps.run.mode = dataclasses.replace(hook.steps.run.mode, reruns=False, examines=False)
    weight = train()
    gc.collect()
    assert weight() is None and not hook.steps.history.log


def test_an_eager_steps_tensors_do_not_wait_for_a_collection(hook):
    weight, outputs = tf.Variable([9.0]), []
    gc.disable()
    try:
        for _ in range(30):
            with tf.GradientTape() as tape:
                output = weight * weight
            weight.assign_sub(0.01 * tape.gradient(output, weight))
            outputs.append(weakref.ref(output))
    finally:
        gc.enable()
    assert sum(output() is not None for output in outputs) <= 2
