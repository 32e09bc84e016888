"""Pass over TensorFlow's search for a function's graph while the arguments stay alike.

That search takes longer than all that watching adds to a step, and so pays for it.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ..adapters import tf_private
from .calls import Call

CALM_CALLS = 10  # TensorFlow warns of retracing by the share of its latest ten calls that traced
MOST_SIGNATURES = 32


class _Known:
    def __init__(self) -> None:
        self.calls = 0
        self.graphs: dict[object, Callable[[], Any]] = {}


_known: weakref.WeakKeyDictionary[Any, _Known] = weakref.WeakKeyDictionary()


def forget_all() -> None:
    """A new trace may fit some arguments better."""
    _known.clear()


def run(call: Call, search: Any) -> Any:
    """`search` is TensorFlow's own way to make the call."""
    flat: list[Any] = []
    try:
        signature = tf_private.signature(call.arguments, flat)
    except TypeError:
        signature = None
    if not (flat and signature) or call.keywords:
        return search(call.function, *call.arguments, **call.keywords)
    known = _known.get(call.function) or _known.setdefault(call.function, _Known())
    if (reference := known.graphs.get(signature)) and (concrete := reference()):
        tensors = [tf.constant(each) if type(each) is np.ndarray else each for each in flat]
        return tf_private.execute(concrete, tensors)
    result = search(call.function, *call.arguments)
    known.calls += 1
    if known.calls > CALM_CALLS and len(known.graphs) < MOST_SIGNATURES and call.concrete:
        given = call.inputs[: len(call.inputs) - len(call.concrete.captured_inputs)]
        if len(given) == len(flat) and all(map(_is_made_of, given, flat)):
            known.graphs[signature] = weakref.ref(call.concrete)
    return result


def _is_made_of(tensor: Any, argument: Any) -> bool:
    if type(argument) is not np.ndarray:
        return tensor is argument
    same_kind = argument.dtype.kind in "biuf" and tensor.dtype == argument.dtype
    return same_kind and np.array_equal(tensor, argument)
