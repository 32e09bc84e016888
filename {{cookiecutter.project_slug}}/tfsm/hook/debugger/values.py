"""Small questions about tensors, arrays and variables."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

Pairs = list[tuple[Any, Any]]  # each value with its variable
COPIED_VALUES = 100_000
ROUNDING = 1e-6  # what is left where terms cancel


class Unknown(str):
    """Stands for a value that cannot be had."""

    def __new__(cls, why: object) -> Unknown:
        return super().__new__(cls, f"not known: {why}")


def is_float(array: Any) -> bool:
    return bool(array.dtype.kind == "f" or array.dtype.name == "bfloat16")


def unwrap(value: Any) -> Any:
    """The tf.Variable inside a Keras 3 variable, or the values of a sparse gradient."""
    if isinstance(value, tf.IndexedSlices):
        return value.values
    inner = getattr(value, "value", None) if type(value).__module__.startswith("keras") else None
    return inner if isinstance(inner, tf.Variable) else value


def floats(value: Any) -> Any:
    """As a NumPy array, which is empty for anything that holds no floats."""
    value = unwrap(value)
    if isinstance(value, (tf.Tensor, tf.Variable)) and value.dtype.is_floating:
        value = value.numpy()
    if isinstance(value, (np.ndarray, np.generic, float)) and is_float(array := np.asarray(value)):
        return array if array.dtype.kind == "f" else array.astype(np.float32)
    return np.empty(0)


def flaw(value: Any) -> str:
    """Give "NaN", "Inf" or ""."""
    value = unwrap(value)
    if isinstance(value, (tf.Tensor, tf.Variable)):
        if not value.dtype.is_floating:
            return ""
        # A sum is flawed if any term is. It needs no copy, and stays on the value's device.
        is_large = (value.shape.num_elements() or 0) > COPIED_VALUES
        if np.isfinite((tf.reduce_sum(value) if is_large else value).numpy()).all():
            return ""
    array = floats(value)
    return "" if np.isfinite(array).all() else "NaN" if np.isnan(array).any() else "Inf"


def leaves(structure: Any) -> list[Any]:
    """The tensors in a result, also those of each replica and of a sparse gradient."""
    if isinstance(structure, tf.Tensor):
        return [structure]
    found = []
    for leaf in tf.nest.flatten(structure):
        if isinstance(leaf, tf.distribute.DistributedValues) and not isinstance(leaf, tf.Variable):
            found += leaves(list(leaf.values))
        elif isinstance(leaf := unwrap(leaf), tf.Tensor):
            found.append(leaf)
    return found


def are_close(first: Any, second: Any, tolerance: float) -> bool:
    """Of two results. `tolerance` is a share of each tensor's greatest value."""
    for one, other in zip(map(floats, leaves(first)), map(floats, leaves(second))):
        if one.shape != other.shape:
            return False
        scale = float(np.abs(one[np.isfinite(one)]).max(initial=0))
        if not np.allclose(one, other, 0, tolerance * scale + ROUNDING, equal_nan=True):
            return False
    return True
