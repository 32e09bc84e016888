"""Record the ops of a step that runs eagerly, each with the user's line and its locals."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import tensorflow as tf

from ..debugger import places, values
from ..private import pausing, tf_private
from ..shared import state

WRITES = ("Assign", "ResourceApply", "ResourceScatter", "ResourceSparse", "Apply", "SparseApply")
NEVER_SHOWN = {"_EagerConst", "ReadVariableOp", "Shape"}  # a report names the op that uses them
# The names of the functions that tell more of an op.
SCALING = ("scale_loss", "get_scaled_loss")
BACKWARD_PASS, DIFFERENTIATING = "imperative_grad", tf_private.GRADIENT_FUNCTION
TELLING = {"call", *SCALING, BACKWARD_PASS, DIFFERENTIATING}


@dataclass(eq=False)
class Op:
    kind: str
    inputs: list[Any]
    outputs: list[Any]
    stack: list[places.Place] = field(default_factory=list)
    layer: str = ""
    in_gradient: bool = False
    forward: Op | None = None  # the op that this one helps to differentiate
    scales_loss: bool = False


class Evidence:
    def __init__(self, batch: Any) -> None:
        self.step = state.step_number
        self.batch = batch
        self.losses: list[Any] = []  # whose gradients were taken
        self.gradients: values.Pairs = []
        self.stack: list[places.Place] = []  # where they were taken
        self.result: Any = None
        self.outputs: list[Any] = []  # what of the result may be the loss
        self.damaged: values.Pairs = []  # the weights that it left with a NaN or an Inf
        self._ops: list[Op] = []
        # An eager loop records every step and reads hardly any, so the reading is left for later.
        self._unread: list[tuple[Any, Any, Any, list[places.Place], list[FrameType]]] = []
        self._producers: dict[int, Op] = {}  # by the id of an output, which the op keeps alive
        self._consumers: dict[tuple[str, int], Op] = {}  # by kind and the id of an input

    @property
    def producers(self) -> dict[int, Op]:
        self._read()
        return self._producers

    @property
    def writes(self) -> list[Op]:
        self._read()
        return [op for op in self._ops if op.kind.startswith(WRITES)]

    @contextmanager
    def recording(self) -> Iterator[None]:
        untraced = functools.partial(pausing.call_untraced, self._on_op)
        callback = self._on_op if pausing.is_pointless() else untraced
        with state.setting(evidence=self), tf_private.op_callback(callback):
            yield

    def forget_ops(self) -> None:
        """They hold the weights' values, which the update would then have to copy."""
        for held in (self._unread, self._ops, self._producers, self._consumers):
            held.clear()

    def add(self, op: Op) -> None:
        self._ops.append(op)
        for output in op.outputs:
            self._producers.setdefault(id(output), op)
        for given in op.inputs:
            self._consumers[op.kind, id(given)] = op

    def add_call(self, function: Any, inputs: Any, outputs: Any) -> None:
        """A tf.function that ran as a graph counts as one op."""
        kind = f"tf.function {getattr(function, '__name__', '')} (--eager looks inside it)"
        flat = tf.nest.flatten(inputs), tf.nest.flatten(outputs)
        self._unread.append((kind, *flat, places.current(), []))

    def add_gradients(self, losses: list[Any], gradients: values.Pairs) -> None:
        self.losses += losses
        self.gradients += gradients
        self.stack = places.current()

    def _on_op(
        self, kind: Any, inputs: Any, _attributes: Any, outputs: Any, *_: Any, **__: Any
    ) -> None:
        if state.here.evidence is not self or (outputs and not hasattr(outputs[0], "numpy")):
            return
        stack: list[places.Place] = []
        telling = []
        frame: FrameType | None = None if kind in NEVER_SHOWN else sys._getframe(1)
        while frame:
            code = frame.f_code
            if code.co_name in TELLING and not (stack and code.co_name == DIFFERENTIATING):
                telling.append(frame)
                if code.co_name == DIFFERENTIATING:  # the op that it differentiates is shown
                    break
            if state.is_users(code.co_filename) and (place := places.of(frame)):
                stack.append(place)
            frame = frame.f_back
        self._unread.append((kind, inputs, outputs, stack, telling))

    def _read(self) -> None:
        unread, self._unread = self._unread, []
        for kind, inputs, outputs, stack, telling in unread:
            op = Op(tf.compat.as_str(kind), _leaves(inputs), list(outputs or ()), stack)
            for frame in telling:
                name = frame.f_code.co_name
                if name == "call":
                    if not op.layer and (owner := frame.f_locals.get("self")) is not None:
                        op.layer = f"{getattr(owner, 'name', '')} ({type(owner).__name__})"
                elif differentiated := tf_private.differentiated_op(frame):
                    op.forward = self._find(*differentiated)
                op.in_gradient |= name in (BACKWARD_PASS, DIFFERENTIATING)
                op.scales_loss |= name in SCALING
            self.add(op)

    def _find(self, kind: str, tensors: list[Any]) -> Op | None:
        made = [self._producers.get(id(tensor)) for tensor in tensors[:1]]
        fed = [self._consumers.get((kind, id(tensor))) for tensor in tensors if tensor is not None]
        return next((op for op in made + fed if op and op.kind == kind), None)


def _leaves(inputs: Any) -> list[Any]:
    lists = (given if isinstance(given, (list, tuple)) else [given] for given in inputs)
    return [leaf for leaves in lists for leaf in leaves]
