"""Snapshots, the recorder, and running a step aside."""

import random

import numpy as np
import pytest

tf = pytest.importorskip("tensorflow")

from tfsm.hook.rerun import recorder, rerun, safety, snapshot  # noqa: E402
from tfsm.hook.rerun.python_state import PythonState  # noqa: E402
from tfsm.hook.rerun.snapshot import Snapshot  # noqa: E402
from tfsm.hook.tracing.traces import Trace  # noqa: E402

pytestmark = pytest.mark.slow


def descent(weight, extra=lambda: 0.0):
    @tf.function
    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(weight * x) + extra()
        weight.assign_sub(tape.gradient(loss, weight))
        return loss

    return step


@pytest.fixture
def one_snapshot(monkeypatch):
    """As for a model that is too large to save at each step."""
    monkeypatch.setattr(recorder.Budget, "allows", lambda *_, **__: False)


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64"])
def test_a_snapshot_goes_back_and_returns(on_disk, dtype):
    weight = tf.Variable(tf.ones((300, 300), dtype))
    saved = Snapshot(snapshot.resources([weight]), on_disk)
    weight.assign_add(weight)
    with saved.restored():
        assert (weight.numpy() == 1).all()
    assert (weight.numpy() == 2).all()


def test_a_chore_gets_its_share_of_the_time():
    now = [0.0]
    budget, spent = recorder.Budget(lambda: now[0]), 0
    while now[0] < 4000:
        if budget.allows():
            with budget.spending():
                now[0], spent = now[0] + 1, spent + 1
        now[0] += 0.01
    assert spent / now[0] == pytest.approx(recorder.TIME_SHARE, rel=0.02)


def test_only_what_a_step_writes_is_saved(engine):
    weight, frozen = tf.Variable(1.0), tf.Variable(2.0)
    step = descent(weight, frozen.read_value)
    step(tf.constant(1.0))
    assert [
        saved.variable is weight for saved in engine.clock.latest.entry.journal.base.resources
    ] == [True]


def test_a_late_step_is_reached_through_the_batches_and_outside_writes(engine, one_snapshot):
    weight = tf.Variable(0.0)
    step = descent(weight)
    for x in (1.0, 2.0, 4.0):
        weight.assign_add(100.0)
        step(tf.constant(x))
    entry = engine.clock.latest.entry
    assert len(entry.journal.entries) == 3
    with entry.rewound():
        assert float(weight) == 297
    assert float(weight) == 293


def test_a_replay_that_gives_another_loss_is_refused(engine, one_snapshot):
    weight, unseen = tf.Variable(0.0), tf.Variable(0.0)
    step = descent(weight, unseen.read_value)
    for _ in range(2):
        step(tf.constant(1.0))
    tf.raw_ops.AssignVariableOp(resource=unseen.handle, value=5.0)
    with pytest.raises(safety.Unrepeatable, match="step 1 gives another loss"):
        engine.clock.latest.entry.rewound().__enter__()
    assert float(weight) == -2


def test_the_kept_batches_have_a_limit(engine, one_snapshot, monkeypatch):
    monkeypatch.setattr(recorder, "KEPT_BATCHES", 1000)
    step, lengths = descent(tf.Variable(0.0)), []
    for _ in range(5):
        step(tf.ones(100))
        lengths.append(len(engine.clock.latest.entry.journal.entries))
    assert lengths == [1, 2, 3, 1, 2]


def test_a_full_disk_only_ends_the_replays(engine, monkeypatch, capsys):
    def full():
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(recorder, "IN_MEMORY", 0)
    monkeypatch.setattr(snapshot.tempfile, "TemporaryFile", full)
    step = descent(weight := tf.Variable(tf.zeros(100_000)))
    step(tf.constant(1.0))
    assert float(weight[0]) == -1
    assert "a snapshot failed: No space left on device" in capsys.readouterr().err
    assert "could not be saved" in engine.view().loss


@pytest.mark.parametrize(
    ("extra", "reason"),
    [
        (lambda: tf.random.uniform([]), "draws from tf.random"),
        (lambda: tf.numpy_function(lambda: np.float32(0), [], tf.float32), "calls Python"),
    ],
)
def test_a_look_repeats_no_side_effect(engine, extra, reason):
    step = descent(tf.Variable(0.0), extra)
    step(tf.constant(1.0))
    with pytest.raises(safety.Unrepeatable, match=reason):
        rerun.glance(engine.clock.latest.call, to_the_end=True)


def test_python_that_code_can_reach_is_put_back(engine):
    class Holder:
        count, rows, generator = 0, None, None

        def change(self):
            self.count += 1
            self.rows.append(self.generator.random())
            self.new = True

    holder, trace = Holder(), Trace()
    holder.rows, holder.generator = [1], random.Random(0)
    trace.codes[Holder.change.__code__] = {}
    trace.hold(holder)
    before = PythonState(trace)
    holder.change()
    for slot in before.changed():
        slot.write(slot.value)
    assert (holder.count, holder.rows, hasattr(holder, "new")) == (0, [1], False)
    assert holder.generator.random() == random.Random(0).random()
