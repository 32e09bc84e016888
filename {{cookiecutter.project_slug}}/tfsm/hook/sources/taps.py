"""Each step's own loss, rate and loss scale, which a graph does not return.

A graph copies each into a scalar variable that it finds by name. Being no capture, that is in no
checkpoint and no snapshot, and it adds no arithmetic. Under XLA, only Keras's graphs can give them,
among their logs.
"""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from ..adapters import keras_private
from ..debugger import values
from ..protocol import state
from ..protocol.state import here
from ..rerun import snapshot

UNSET = float(np.finfo(np.float32).min)  # as in a branch that has not run

_numbers = itertools.count()
# A rate that is a variable is read only after a write to that. By its key.
_steady: dict[int, tuple[weakref.ref[Any], float]] = {}


@dataclass
class Tap:
    name: str
    key: str
    tensor: Any
    handle: Any  # None under XLA
    is_share: bool  # of one replica among several
    optimizer: Callable[[], Any]
    source: Any  # the handle of the variable that it copies, if it does
    logged: Any = None  # its latest value, where the graph returns that too

    def read(self) -> float:
        if self.logged is not None:
            return float(self.logged)
        if self.handle is None:
            return UNSET
        return float(tf.raw_ops.ReadVariableOp(resource=self.handle, dtype=tf.float32))


@dataclass
class Reading:
    loss: float | None = None
    rate: float | None = None
    scale: float | None = None
    optimizer: Callable[[], Any] = field(default=lambda: None)


class _Eager(threading.local):
    def __init__(self) -> None:
        self.reading = Reading()  # of an eager loop: the rate and the scale so far


eager = _Eager()


def install_in(keras: Any) -> None:
    keras_private.around_updates(keras, _on_update)


def _on_update(optimizer: Any, rate: Any) -> None:
    if not callable(rate):  # Keras 2's legacy optimizers give the schedule
        put("rate", rate, optimizer)


def put(name: str, value: Any, optimizer: Any = None) -> None:
    owner = (lambda: None) if optimizer is None else weakref.ref(optimizer)
    variable = values.unwrap(value)
    found = snapshot.resources([variable]) if isinstance(variable, tf.Variable) else []
    source = found[0].handle if found else None
    if tf.executing_eagerly():
        if not (here.aside or here.muted):
            number = _recall(source, lambda: float(tf.convert_to_tensor(value)))
            _note(eager.reading, name, number, owner)
            if name == "rate":
                state.history.put("learning_rate", state.step_number, number)
    elif here.trace and here.taps:
        shared_name = f"tfsm_tap_{next(_numbers)}"
        value, handle = tf.cast(tf.convert_to_tensor(value), tf.float32), None
        value = value if value.shape.rank == 0 else tf.reduce_mean(value)
        if not here.in_xla:
            with tf.init_scope():
                handle = _write(shared_name, UNSET)
            _write(shared_name, value)
        is_share = name == "loss" and tf.distribute.get_strategy().num_replicas_in_sync > 1
        here.trace.taps.append(Tap(name, shared_name, value, handle, is_share, owner, source))


def read(taps: list[Tap], written: Container[int]) -> Reading:
    """Of several losses or rates, the last counts. `written` is what the graph itself sets."""
    reading = Reading()
    for tap in taps:
        value = _recall(None if id(tap.source) in written else tap.source, tap.read)
        if value != UNSET:
            earlier = (reading.loss or 0) if tap.is_share else 0
            _note(reading, tap.name, value + earlier, tap.optimizer)
    return reading


def on_write(handle: Any) -> None:
    _steady.pop(id(handle), None)


def _recall(source: Any, read: Callable[[], float]) -> float:
    if (known := _steady.get(id(source))) and known[0]() is source:
        return known[1]
    if (value := read()) != UNSET and source is not None:
        _steady[id(source)] = weakref.ref(source), value
    return value


def _note(reading: Reading, name: str, value: float, optimizer: Callable[[], Any]) -> None:
    setattr(reading, name, value)
    if name == "rate":
        reading.optimizer = optimizer


def _write(shared_name: str, value: Any) -> Any:
    with tf.device("/cpu:0"):
        handle = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[], shared_name=shared_name)
        tf.raw_ops.AssignVariableOp(resource=handle, value=value)
    return handle
