"""Show the loss and gradients without the factor by which mixed precision scales them."""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from ..adapters import patches
from ..debugger import values
from ..rerun.evidence import SCALING
from . import taps

_factors: dict[int, Any] = {}  # by the id of a scaled value


def install_in(keras: Any) -> None:
    scaler = keras.mixed_precision.LossScaleOptimizer
    for kind in (keras.optimizers.Optimizer, scaler, *scaler.__subclasses__()):
        for name in vars(kind).keys() & SCALING:
            patches.wrap(kind, name, _scale)


def pass_on(loss: Any, gradients: Iterable[Any]) -> None:
    for gradient in gradients if id(loss) in _factors else ():
        _note(gradient, _factors[id(loss)])


def has_overflowed(loss: Any) -> bool:
    """A scaled loss may, and its update is then skipped."""
    return id(loss) in _factors and values.flaw(loss) == "Inf"


def undone(value: Any) -> Any:
    if (factor := _factors.get(id(value))) is None:
        return value
    if isinstance(value, tf.IndexedSlices):
        rows = value.values / tf.cast(factor, value.dtype)
        return tf.IndexedSlices(rows, value.indices, value.dense_shape)
    return value / tf.cast(factor, value.dtype)


def as_number(loss: Any) -> float | None:
    """The mean of an eager step's loss, if it has one."""
    if getattr(loss := undone(loss), "ndim", None) == 0:
        return float(loss)
    array = values.floats(loss)
    return float(array.mean() if array.ndim else array) if array.size else None


def _scale(original: Any, optimizer: Any, loss: Any) -> Any:
    scaled = original(optimizer, loss)
    if scaled is not loss and isinstance(scaled, tf.Tensor):
        _note(scaled, factor := original(optimizer, tf.ones((), scaled.dtype)))
        taps.put("scale", factor)
    return scaled


def _note(value: Any, factor: Any) -> None:
    _factors[id(value)] = factor
    weakref.finalize(value, _factors.pop, id(value), None)
