"""In fit(), pass over TensorFlow's search for the graph while the batches stay alike.

That search takes longer than all that the recorder does in a step, and so pays for it.
"""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import tensorflow as tf

from ..adapters import tf_private

if TYPE_CHECKING:
    from .functions import Call


class Shortcut:
    """For one call of fit(), whose batches all have one structure."""

    def __init__(self) -> None:
        self._signature: object = None
        self._concrete: Callable[[], Any] = lambda: None
        self._is_settled = False  # a function's second call may choose another graph than its first

    def run(self, call: Call, search: Any) -> Any:
        """`search` is TensorFlow's own way to make the call."""
        flat = tf.nest.flatten((call.arguments, call.keywords))
        signature = id(call.function), tf_private.signature(flat)
        if self._is_settled and signature == self._signature and (concrete := self._concrete()):
            return tf_private.execute(concrete, flat)
        result = search(call.function, *call.arguments, **call.keywords)
        concrete, inputs = call.concrete, call.inputs
        is_plain = len(inputs) == len(flat) and all(map(operator.is_, inputs, flat))
        self._is_settled = is_plain and concrete is self._concrete()
        self._signature = signature
        self._concrete = weakref.ref(concrete) if concrete else lambda: None
        return result
