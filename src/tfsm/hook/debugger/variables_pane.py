"""How the Variables pane shows a tensor."""

from __future__ import annotations

import reprlib
from itertools import islice
from typing import Any

import numpy as np
import tensorflow as tf

from ..adapters import pydevd_private, tf_private
from ..model import values

LISTED_VALUES = 8
LISTED_MEMBERS = 6
BRACKETS: dict[type, str] = {tuple: "({})", list: "[{}]", dict: "{{{}}}"}


def install() -> None:
    pydevd_private.describe_types(_is_tensor_type, describe)
    pydevd_private.describe_types(BRACKETS.__contains__, describe_members)


def _is_tensor_type(kind: type) -> bool:
    is_keras_variable = kind.__module__.startswith("keras") and kind.__name__.endswith("Variable")
    return is_keras_variable or issubclass(kind, (tf.Tensor, tf.Variable))


def describe(tensor: Any) -> str:
    """The pane is narrow, so a count of NaNs and Infs that is not 0 comes first."""
    text = f"{getattr(tensor.dtype, 'name', tensor.dtype)} {tensor.shape}"
    is_array = isinstance(tensor, np.ndarray)
    if not is_array and (tf_private.is_symbolic(tensor) or not tf.executing_eagerly()):
        return f"{text} symbolic"
    array = np.asarray(tensor if is_array else tensor.numpy())
    if array.size <= LISTED_VALUES:
        text += f" = {np.array2string(array, separator=', ')}".replace("\n", "")
    if not (array.size and (values.is_float(array) or array.dtype.kind in "iu")):
        return text
    array = array.astype(np.float32) if array.dtype.kind not in "fiu" else array
    nans, infinite = 0, 0
    if not np.isfinite([array.min(), array.max()]).all():  # a large weight is seldom copied
        nans, infinite = np.isnan(array).sum(), np.isinf(array).sum()
        array = array[np.isfinite(array)]
    if array.size:
        text += f", min {array.min():.4g}, max {array.max():.4g}"
    flaws = f"{nans} NaN, {infinite} Inf"
    return f"{flaws} in {text}" if nans or infinite else f"{text}, {flaws}"


def describe_members(container: Any, depth: int = 3) -> str | None:
    """Of a batch, or any other tuple, list or dict whose first members hold a tensor or array."""
    is_dict = isinstance(container, dict)
    first = list(islice(container.items() if is_dict else enumerate(container), LISTED_MEMBERS))
    texts = [_describe_member(member, depth) for _, member in first]
    if not any(texts):
        return None
    shown = [
        f"{reprlib.repr(key)}: " * is_dict + (text or reprlib.repr(member))
        for (key, member), text in zip(first, texts)
    ]
    if more := len(container) - len(first):
        shown.append(f"{more} more")
    return BRACKETS[type(container)].format("; ".join(shown))


def _describe_member(member: Any, depth: int) -> str | None:
    if type(member) in BRACKETS:
        return describe_members(member, depth - 1) if depth > 1 else None
    return describe(member) if _is_tensor_type(type(member)) or type(member) is np.ndarray else None
