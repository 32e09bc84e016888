"""One training step of a Session, and the values of its tensors.

Fetching more tensors changes how the graph is optimised, and so how it rounds. A step that touches
only variables therefore runs a second time for them. Any other must fetch them as it goes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from ..adapters import tf_private
from ..model import places, values
from ..rerun.op_log import WRITES, Op, OpLog

INPUTS = ("Placeholder", "IteratorGetNext")
VARIABLES = ("VariableV2", "VarHandleOp")
ON_VARIABLES = (*VARIABLES, *WRITES, "ReadVariableOp", "ResourceGather", "VariableShape", "Assert")
# These pass on a reference variable's own memory, which the update then overwrites.
VIEWS = ("Identity", "Reshape", "Squeeze", "ExpandDims", "StopGradient", "Snapshot")
StackOf = Callable[[Any], list[places.Place]]


class SessionStep:
    def __init__(
        self,
        run: Callable[..., Any],
        run_fed: Callable[[Any], Any],
        asked: list[Any],
        fed: set[Any],
    ) -> None:
        self._run, self._run_fed = run, run_fed
        self._graph = graph = asked[0].graph
        self._ops = ancestors((getattr(element, "op", element) for element in asked), stop=fed)
        keys = tf.compat.v1.GraphKeys
        listed = graph.get_collection(keys.GLOBAL_VARIABLES)
        listed += graph.get_collection(keys.LOCAL_VARIABLES)
        self._variables = [variable for variable in listed if variable.op in self._ops]
        self._can_repeat = len(self._variables) == sum(
            op.type in VARIABLES for op in self._ops
        ) and all(op.type.startswith(ON_VARIABLES) for op in self._ops if op.op_def.is_stateful)
        self._losses = losses(self._ops, asked)
        self.found: dict[int, Any] = {}  # values, by the id of their tensor or variable
        self.stack_of: StackOf = lambda _: []

    def prepare(self, fetches: Any, shown: set[Any], is_checked: bool) -> None:
        self._fetches, self._shown, self._before = fetches, shown, self._read()
        if is_checked and not self._can_repeat:
            self._shown = shown | tensors(self._ops)

    def take(self) -> Any:
        """Run it, and find the values that are to be shown."""
        if self._can_repeat and self._shown:
            self._fetch(self._shown)
            self._write(self._before)
        return self._fetch(set() if self._can_repeat else self._shown)

    def damaged(self) -> values.Pairs:
        pairs = zip(self._read(), self._variables)
        return [
            (value, weight) for value, weight in pairs if weight.trainable and values.flaw(value)
        ]

    def examine(self) -> OpLog:
        damaged, after = self.damaged(), self._read()
        if self._can_repeat:
            self._write(self._before)
            self._fetch(tensors(self._ops))
            self._write(after)
        return as_op_log(self._ops, self.found, self._losses, damaged, self.stack_of)

    def losses(self) -> list[Any]:
        return [self.found[id(loss)] for loss in self._losses]

    def _fetch(self, wanted: set[Any]) -> Any:
        graph = self._graph
        extra = [t for t in {*wanted, *self._losses} if t.graph is graph and graph.is_fetchable(t)]
        result, fetched = self._run_fed((self._fetches, extra))
        before = {variable.op: value for variable, value in zip(self._variables, self._before)}
        for tensor, value in zip(extra, fetched):
            source = _behind(tensor.op, VIEWS)
            is_view = source.type == "VariableV2" and source in before
            self.found[id(tensor)] = before[source].reshape(np.shape(value)) if is_view else value
        self.found.update(zip(map(id, self._variables), self._before))
        return result

    def _read(self) -> list[Any]:
        return [np.array(value) for value in self._run(self._variables)]

    def _write(self, given: list[Any]) -> None:
        setters = [variable.initializer for variable in self._variables]
        for setter, value in zip(setters, given):  # one's initial value may be another's too
            self._run(setter, {setter.inputs[1]: value})


def ancestors(ops: Iterable[Any], stop: Any = frozenset()) -> set[Any]:
    found, waiting = set(), list(ops)
    while waiting:
        if (op := waiting.pop()) not in found:
            found.add(op)
            if op not in stop:
                waiting += [*(tensor.op for tensor in op.inputs), *op.control_inputs]
    return found


def tensors(ops: set[Any]) -> set[Any]:
    return {t for op in ops for t in op.outputs if t.dtype.is_floating or op.type in INPUTS}


def losses(ops: set[Any], asked: list[Any]) -> list[Any]:
    """The scalars that were asked for, and are differentiated."""
    differentiated = {tf_private.forward_op(op) for op in ops}
    scalars = (t for t in asked if isinstance(t, tf.Tensor) and t.shape.rank == 0)
    return [t for t in scalars if _behind(t.op, ("Identity",)) in differentiated]


def as_op_log(
    ops: set[Any],
    found: dict[int, Any],
    losses: list[Any],
    damaged: values.Pairs,
    stack_of: StackOf,
) -> OpLog:
    def known(tensors: Any) -> list[Any]:
        return [found[id(tensor)] for tensor in tensors if id(tensor) in found]

    inputs = sorted((op for op in ops if op.type in INPUTS), key=lambda op: op.name)
    log = OpLog([value for op in inputs for value in known(op.outputs)])
    log.losses = log.outputs = known(losses)
    log.damaged, log.stack = damaged, places.current()
    recorded = {op: Op(op.type, known(op.inputs), known(op.outputs), stack_of(op)) for op in ops}
    for op, record in recorded.items():
        if forward := tf_private.forward_op(op):  # which need not have run itself
            record.forward, record.in_gradient = Op(forward.type, [], [], stack_of(forward)), True
        log.add(record)
        if "Apply" in op.type:
            log.gradients += [(value, None) for value in record.inputs[::-1]]
    return log


def _behind(op: Any, kinds: tuple[str, ...]) -> Any:
    while op.type in kinds:
        op = op.inputs[0].op
    return op
