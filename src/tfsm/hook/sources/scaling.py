"""Show the loss and gradients without the factor by which mixed precision scales them."""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from ..adapters import patches
from ..rerun.op_log import SCALING
from . import readings

# By the id of a scaled value.
_factors: dict[int, float] = {}
_losses: dict[int, Any] = {}


def install_in(keras: Any) -> None:
    scaler = keras.mixed_precision.LossScaleOptimizer
    for kind in (keras.optimizers.Optimizer, scaler, *scaler.__subclasses__()):
        for name in vars(kind).keys() & SCALING:
            patches.observe(kind, name, _on_scaled)


def pass_on(loss: Any, gradients: Iterable[Any]) -> None:
    for gradient in gradients if id(loss) in _factors else ():
        _note(_factors, gradient, _factors[id(loss)])


def undone(value: Any) -> Any:
    if (loss := _losses.get(id(value), lambda: None)()) is not None:
        return loss
    if not (factor := _factors.get(id(value))):
        return value
    if isinstance(value, tf.IndexedSlices):
        return tf.IndexedSlices(value.values / factor, value.indices, value.dense_shape)
    return value / factor


def _on_scaled(scaled: Any, optimizer: Any, loss: Any) -> None:
    if scaled is not loss and isinstance(scaled, tf.Tensor):
        factor = readings.note_scale(optimizer)
        # A graph holds both tensors, and must not be held from here.
        _note(_losses, scaled, weakref.ref(loss) if factor is None else lambda: loss)
        if factor is not None:
            _note(_factors, scaled, factor)


def _note(table: dict[int, Any], value: Any, entry: object) -> None:
    table[id(value)] = entry
    weakref.finalize(value, table.pop, id(value), None)
