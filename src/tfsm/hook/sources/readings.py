"""Each step's own loss, rate and loss scale, which a graph does not return."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from ..adapters import keras_private, tf_private
from ..model import values
from ..model.run import Run
from ..model.threads import here
from ..rerun import effects, op_log, sandbox, snapshot
from ..rerun.snapshot import Resource
from ..tracing import copies, traces
from ..tracing.calls import Call

LOSS, RATE, SCALE, OPTIMIZER = "loss", "rate", "scale", "optimizer"


@dataclass
class Reading:
    loss: float | None = None
    flaw: str = ""  # "NaN" or "Inf", in any of its losses
    rate: float | None = None
    scale: float | None = None
    optimizer: Callable[[], Any] | None = None


class _Eager(threading.local):
    def __init__(self) -> None:
        self.reading = Reading()  # of an eager loop: the rate and the scale so far


eager = _Eager()
_steady: dict[int, tuple[Callable[[], object], float]] = {}  # a handle and its value, by its key


def install_in(keras: Any, run: Run) -> None:
    def on_update(optimizer: Any, rate: Any) -> None:
        if callable(rate) or rate is None:  # Keras 2's legacy optimizers give the schedule
            return
        if trace := traces.current.trace:
            trace.notes[OPTIMIZER] = weakref.ref(optimizer)
            trace.notes[RATE] = _reader(rate)
            if tf_private.is_symbolic(rate):
                copies.want((RATE,), rate)
        elif tf.executing_eagerly() and not (sandbox.current.sandbox or here.muted):
            with op_log.paused():
                eager.reading.rate = number = _reader(rate)()
            eager.reading.optimizer = weakref.ref(optimizer)
            if number is not None:
                run.curves.put("learning_rate", run.step, number)

    keras_private.observe_updates(keras, on_update)


def note_loss(trace: traces.Trace, loss: Any) -> None:
    """Of a tape in a graph."""
    if tf_private.is_symbolic(loss) and loss.dtype.is_floating and (loss.shape.rank or 0) < 3:
        copies.want((LOSS, tf_private.replica_number(), trace.gradients), loss)


def note_scale(optimizer: Any) -> float | None:
    """Give it, unless a graph is being made."""
    if trace := traces.current.trace:
        reference = weakref.ref(optimizer)  # its first update makes the variable
        trace.notes[SCALE] = lambda: _reader(keras_private.loss_scale_of(reference()))()
        return None
    with op_log.paused():
        scale = _reader(keras_private.loss_scale_of(optimizer))()
    if not (sandbox.current.sandbox or here.muted):
        eager.reading.scale = scale
    return scale


def of_graph(call: Call, result: Any) -> Reading:
    notes, reading = call.trace.notes, Reading()
    for key in _steady.keys() & effects.of(call).written_keys:
        on_write(key)
    shares = {}  # of several losses, each replica's last counts
    for key, value in call.wanted.items():
        if key[0] == RATE:
            reading.rate = values.mean(value)
        else:
            shares[key[1]] = loss = values.mean(value)
            reading.flaw = reading.flaw or values.flaw_of_number(loss)
    if not shares and isinstance(
        result, tf.experimental.Optional
    ):  # as of several steps in one call
        result = result.get_value() if result.has_value() else None
    logged = [values.mean(loss) for loss in values.logged_loss(result)]
    reading.flaw = reading.flaw or values.flaw_of_number(sum(logged))
    if not (shares or logged) and call.trace.trains:  # a scalar is the loss, for all we know
        logged = [float(v) for v in values.leaves(result) if not v.ndim and v.dtype.is_floating]
        reading.flaw = "NaN" * any(loss != loss for loss in logged)
    reading.loss = sum(shares.values()) if shares else next(iter(logged), None)
    if reading.rate is None and RATE in notes:
        reading.rate = notes[RATE]()
    if SCALE in notes:
        reading.scale = notes[SCALE]()
    reading.optimizer = notes.get(OPTIMIZER)
    return reading


def of_eager_run(loss: Any) -> Reading:
    """The rate and the scale are the latest that this thread has seen."""
    is_plain = isinstance(loss, tf.Tensor) and loss.dtype.is_floating
    so_far, number = eager.reading, values.mean(loss) if is_plain else None
    scale, so_far.scale = so_far.scale, None
    return Reading(number, values.flaw_of_number(number or 0), so_far.rate, scale, so_far.optimizer)


def on_write(key: int) -> None:
    _steady.pop(key, None)


class _Variable:
    """Such as a rate. It is read again only after a write."""

    def __init__(self, resource: Resource) -> None:
        self._resource = resource

    def read(self) -> float:
        resource = self._resource
        known = _steady.get(resource.key)
        if not known or known[0]() is not resource.handle:
            known = _steady[resource.key] = (
                weakref.ref(resource.handle),
                values.mean(resource.read()),
            )
        return known[1]


def _reader(value: Any) -> Callable[[], float | None]:
    """It adds no op to a graph that is being made."""
    if isinstance(variable := values.unwrap(value), tf.Variable):
        return _Variable(snapshot.resources([variable])[0]).read
    return lambda: None if tf_private.is_symbolic(value) else values.mean(value)
