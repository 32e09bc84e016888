"""Snapshots, the log of steps, and the sandbox."""

import io
import itertools
import json
import logging
import os
import queue
import random
import socket
import sqlite3
import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pandas
import pytest

tf = pytest.importorskip("tensorflow")

from tfsm.hook.history import history, tensors  # noqa: E402
from tfsm.hook.history.batches import Copier  # noqa: E402
from tfsm.hook.model.budget import Budget  # noqa: E402
from tfsm.hook.model.threads import here  # noqa: E402
from tfsm.hook.rerun import effects, rerun, sandbox, snapshot  # noqa: E402
from tfsm.hook.rerun.op_log import OpLog  # noqa: E402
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
    monkeypatch.setattr(Budget, "allows", lambda *_, **__: False)


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64"])
def test_a_snapshot_goes_back_and_returns(on_disk, dtype, monkeypatch):
    monkeypatch.setattr(snapshot, "IN_MEMORY", 0)
    weight = tf.Variable(tf.ones((300, 300), dtype))
    saved = Snapshot(snapshot.resources([weight]), on_disk)
    weight.assign_add(weight)
    with saved.restored():
        assert (weight.numpy() == 1).all()
    assert (weight.numpy() == 2).all()


def test_a_chore_gets_its_share_of_the_time():
    now = [0.0]
    budget, spent = Budget(0.025, lambda: now[0]), 0
    while now[0] < 4000:
        if budget.allows():
            with budget.spending():
                now[0], spent = now[0] + 1, spent + 1
        now[0] += 0.01
    assert spent / now[0] == pytest.approx(0.025, rel=0.02)


def test_only_what_a_step_writes_is_saved(hook):
    weight, frozen = tf.Variable(1.0), tf.Variable(2.0)
    step = descent(weight, frozen.read_value)
    step(tf.constant(1.0))
    [saved] = hook.steps.history.log.segments[-1].snapshot.resources
    assert saved.variable is weight


def test_a_late_step_is_reached_through_the_batches_and_outside_writes(hook, one_snapshot):
    weight = tf.Variable(0.0)
    step = descent(weight)
    for x in (1.0, 2.0, 4.0):
        weight.assign_add(100.0)
        step(tf.constant(x))
    saved = hook.steps.counter.latest.save()
    assert len(saved.earlier) == 2
    with saved.rewound():
        assert float(weight) == 297
    assert float(weight) == 293


def test_a_replay_that_gives_another_loss_is_refused(hook, one_snapshot):
    weight, unseen = tf.Variable(0.0), tf.Variable(0.0)
    step = descent(weight, unseen.read_value)
    for _ in range(2):
        step(tf.constant(1.0))
    tf.raw_ops.AssignVariableOp(resource=unseen.handle, value=5.0)
    with pytest.raises(effects.Unrepeatable, match="step 1 gives another loss"):
        hook.steps.counter.latest.rewound().__enter__()
    assert float(weight) == -2


def test_the_kept_batches_have_a_limit(hook, one_snapshot, monkeypatch):
    monkeypatch.setattr(history, "KEPT_BATCHES", 7000)
    monkeypatch.setattr(history, "FEW_BATCHES", 0)
    step, lengths = descent(tf.Variable(0.0)), []
    for _ in range(5):
        step(tf.ones(100))
        lengths.append(len(hook.steps.history.log.segments[-1].calls))
    assert lengths == [1, 2, 3, 1, 2]


def test_a_full_disk_only_ends_the_replays(hook, monkeypatch, capsys):
    def full():
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(snapshot, "IN_MEMORY", 0)
    monkeypatch.setattr(snapshot.tempfile, "TemporaryFile", full)
    step = descent(weight := tf.Variable(tf.zeros(100_000)))
    step(tf.constant(1.0))
    assert float(weight[0]) == -1
    assert "a snapshot failed: No space left on device" in capsys.readouterr().err
    assert "could not be saved" in hook.view().loss


def test_a_snapshot_leaves_a_small_disk_to_the_script(hook, monkeypatch):
    monkeypatch.setattr(snapshot, "IN_MEMORY", 0)
    monkeypatch.setattr(snapshot.shutil, "disk_usage", lambda _: SimpleNamespace(free=800_000))
    monkeypatch.setattr(snapshot.tempfile, "TemporaryFile", pytest.fail)
    descent(tf.Variable(tf.zeros(100_000)))(tf.constant(1.0))
    assert "too little room to spare" in hook.view().loss


def test_a_table_is_saved_and_checked_in_pieces(hook, monkeypatch):
    monkeypatch.setattr(snapshot, "IN_MEMORY", 0)
    monkeypatch.setattr(snapshot, "PIECE", 70_000)
    table = tf.Variable(first := np.random.default_rng(0).random((1001, 50), "float32"))

    @tf.function
    def step(row):
        with tf.GradientTape() as tape:
            loss = tf.gather(table, row)
        table.scatter_sub(tape.gradient(loss, table))

    step(tf.constant([1000]))
    [resource] = hook.steps.counter.latest.weights
    assert len(list(resource.pieces())) == 3 and table[1000, 0] < 0
    with hook.steps.counter.latest.rewound():
        assert (table.numpy() == first).all()


@pytest.mark.parametrize("make", [np.array, tf.constant, lambda rows: pandas.DataFrame(rows)])
@pytest.mark.parametrize("rows", [4, 50_000])
def test_a_kept_slice_holds_no_more_than_itself(make, rows):
    whole = make(np.ones((100_000, 4), "float32"))
    kept = Copier(None).keep({"x": (whole[:rows],)})["x"][0]
    assert np.shape(kept) == (rows, 4) and not np.shares_memory(kept, np.asarray(whole))


def test_data_that_each_step_is_given_whole_is_not_copied_each_time():
    whole, first = np.ones((100_000, 4), "float32"), Copier(None)
    first.keep(whole)
    assert (second := Copier(first)).keep(whole) is whole and not second.size


class World:
    """What a step could harm."""

    def __init__(self, folder):
        self.path, self.queue, self.numbers = folder / "notes", queue.Queue(), itertools.count()
        self.file = (folder / "open").open("a")
        self.database = sqlite3.connect(":memory:")
        self.database.execute("create table notes (text)")
        self.near, self.far = socket.socketpair()
        self.far.setblocking(False)

    def state(self):
        self.file.flush()
        self.near.send(b".")
        rows = self.database.execute("select * from notes").fetchall()
        files = {
            file.name: file.is_dir() or file.read_bytes() for file in self.path.parent.iterdir()
        }
        files.pop("diagnostics.log", None)
        return files, rows, self.queue.qsize(), repr(self.numbers), self.far.recv(9)[-2:]


EFFECTS = {
    "writes a file": [
        lambda world: world.path.open("a").write("x"),
        lambda world: np.save(world.path, np.random.rand()),
        lambda world: world.file.write("x"),
        lambda world: json.dump(1, world.file),
        lambda world: os.mkdir(f"{world.path}{len(os.listdir(world.path.parent))}"),
        lambda world: tf.io.gfile.GFile(world.path, "a").write("x"),
    ],
    "uses `file`": [lambda world: print("x", file=world.file)],
    "uses `numbers`": [lambda world: next(world.numbers)],
    "starts or signals a process": [
        lambda world: subprocess.run(
            [sys.executable, "-c", f"open({str(world.path)!r}, 'a').write('x')"]
        )
    ],
    "uses a connection": [lambda world: world.near.send(b"x")],
    "uses a database": [lambda world: world.database.execute("insert into notes values ('x')")],
    "uses a queue": [lambda world: world.queue.put(1)],
}


@pytest.mark.parametrize(
    ("reason", "effect"), [(reason, each) for reason in EFFECTS for each in EFFECTS[reason]]
)
def test_an_effect_is_refused_when_it_is_tried(hook, tmp_path, reason, effect):
    world = World(tmp_path)

    def extra():
        try:
            effect(world)
        except Exception:  # as around a logging service
            return 1.0
        return 0.0

    descent(tf.Variable(0.0), extra)(tf.constant(1.0))
    world.state()
    before = world.state()
    with pytest.raises(effects.Unrepeatable, match=f"it {reason} at test_rerun.py:"):
        rerun.rerun(hook.steps.counter.latest.call, OpLog(None))
    assert world.state() == before


def test_what_only_looks_like_an_effect_is_not(hook, tmp_path, caplog, capsys):
    (tmp_path / "gain").write_text("2")

    def extra():
        open, save = 1.0, io.StringIO()
        save.write((tmp_path / "gain").read_text())
        print("Printed")
        logging.getLogger("script").warning("Logged")
        return open * float(save.getvalue()) + tf.numpy_function(
            np.sqrt, [tf.constant(4.0)], tf.float32
        )

    descent(tf.Variable(0.0), extra)(tf.constant(1.0))
    assert float(rerun.rerun(hook.steps.counter.latest.call, OpLog(None)).result) == 3
    assert caplog.text.count("Logged") == capsys.readouterr().out.count("Printed") == 1


def test_a_librarys_draws_are_put_back(hook, monkeypatch):
    monkeypatch.setattr(sandbox, "_is_alone", lambda: True)  # pytest has threads
    draw = eval("lambda: np.random.rand() + random.random()")  # its file is not the script's
    descent(tf.Variable(0.0), draw)(tf.constant(1.0))
    before = np.random.get_state()[2], random.getstate()
    assert rerun.rerun(hook.steps.counter.latest.call, OpLog(None)).has_drawn
    assert (np.random.get_state()[2], random.getstate()) == before


def test_a_pipelines_run_leaves_the_main_threads_draws(monkeypatch):
    monkeypatch.setattr(sandbox, "_is_alone", lambda: True)
    has_begun, has_drawn = threading.Event(), threading.Event()

    def read_ahead():
        box = sandbox.Sandbox(trace := Trace(), effects.Effects(trace, None))
        with here.set(in_pipeline=True), box.running():
            has_begun.set()
            has_drawn.wait()

    (thread := threading.Thread(target=read_ahead)).start()
    has_begun.wait()
    first = np.random.rand()
    has_drawn.set()
    thread.join()
    assert np.random.rand() != first


def test_python_that_code_can_reach_is_put_back(hook):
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


def test_a_dataframe_goes_into_a_record_and_comes_back():
    frame = pandas.DataFrame({"age": [1, 2], "income": [0.5, 1.5], "town": ["é", "b"]})
    stored = [tensors.from_array(*tensors.to_array(part)) for part in tensors.parts(frame)]
    assert tensors.refilled(frame[:1], [stored]).values.tolist() == frame.values.tolist()
