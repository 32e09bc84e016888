"""Take a batch apart into plain arrays, and put those into the shape of another batch."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from ..adapters import tf_private
from ..tracing.calls import is_table

KINDS = (tf.Tensor, np.ndarray, tf.RaggedTensor, tf.SparseTensor, tf.distribute.DistributedValues)
PLAIN = "biufc"  # NumPy's kinds that need no pickle
SERIALIZED = "serialized_"  # begins the name of any other: strings, and bfloat16


def leaves(value: Any) -> list[Any]:
    return list(filter(is_data, tf.nest.flatten(value)))


def is_data(leaf: Any) -> bool:
    if isinstance(leaf, tf.Tensor):
        return (dtype := leaf.dtype) is not tf.resource and dtype is not tf.variant
    return (isinstance(leaf, KINDS) and not isinstance(leaf, tf.Variable)) or is_table(leaf)


def has_data(value: Any) -> bool:
    return is_data(value) or bool(leaves(value))


def parts(leaf: Any) -> list[Any]:
    """Its dense tensors. Replicas' shares are joined, as a replay may have fewer devices."""
    if is_table(leaf):
        return (
            [np.asarray(column) for _, column in leaf.items()]
            if leaf.ndim > 1
            else [np.asarray(leaf)]
        )
    if isinstance(leaf, tf.distribute.DistributedValues):
        shares = list(leaf.values)
        leaf = tf.concat(shares, 0) if shares[0].shape.rank else shares[0]
    return list(tf.nest.flatten(leaf, expand_composites=True))


def are_same(first: Any, second: Any) -> bool:
    one, other = (
        [part for leaf in leaves(value) for part in parts(leaf)] for value in (first, second)
    )
    return len(one) == len(other) and all(
        a is b or np.asarray(a).tobytes() == np.asarray(b).tobytes() for a, b in zip(one, other)
    )


def refilled(value: Any, recorded: list[list[Any]]) -> Any:
    """Raises ValueError if the two are not alike."""
    if len(live := leaves(value)) != len(recorded):
        raise ValueError(f"it has {len(live)} tensors, and had {len(recorded)}")
    new: Iterator[Any] = map(_like, live, recorded)
    return tf.nest.map_structure(lambda leaf: next(new) if is_data(leaf) else leaf, value)


def to_array(part: Any) -> tuple[Any, bool]:
    """And whether it is serialized."""
    array = np.asarray(part)
    if array.dtype.kind in PLAIN:
        return array, False
    return np.frombuffer(tf.io.serialize_tensor(part).numpy(), np.uint8), True


def from_array(array: Any, is_serialized: bool) -> Any:
    return tf_private.parse_tensor(array.tobytes()) if is_serialized else array


def _like(live: Any, recorded: list[Any]) -> Any:
    if isinstance(live, tf.distribute.DistributedValues):
        whole, count = _like(live.values[0], recorded), len(live.values)
        rows = -(-whole.shape[0] // count) if whole.shape.rank else 0
        return type(live)(
            [whole[n * rows : (n + 1) * rows] if rows else whole for n in range(count)]
        )
    if len(recorded) != len(parts(live)):
        raise ValueError(f"it has a {type(live).__name__} in place of another kind of tensor")
    if is_table(live):
        columns = [list(map(bytes.decode, a)) if a.dtype == object else a for a in recorded]
        if live.ndim == 1:
            return type(live)(columns[0], name=live.name)
        return type(live)(dict(enumerate(columns))).set_axis(live.columns, axis=1)
    if isinstance(live, np.ndarray):
        return np.array(recorded[0], str if live.dtype.kind == "U" else None)
    tensors = list(map(tf.convert_to_tensor, recorded))
    if isinstance(live, tf.SparseTensor):
        return tf.SparseTensor(*tensors)
    if isinstance(live, tf.RaggedTensor):
        values, *splits = tensors
        return tf.RaggedTensor.from_nested_row_splits(values, splits[::-1])
    return tensors[0]
