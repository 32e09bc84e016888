"""How the Variables pane shows a tensor."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from ..private import pydevd_private
from . import values

LISTED_VALUES = 8


def install() -> None:
    pydevd_private.describe_types(_is_tensor_type, describe)


def _is_tensor_type(kind: type) -> bool:
    is_keras_variable = kind.__module__.startswith("keras") and kind.__name__.endswith("Variable")
    return is_keras_variable or issubclass(kind, (tf.Tensor, tf.Variable))


def describe(tensor: Any) -> str:
    text = f"{getattr(tensor.dtype, 'name', tensor.dtype)} {tensor.shape}"
    if tf.is_symbolic_tensor(tensor) or not tf.executing_eagerly():
        return f"{text} symbolic"
    array = np.asarray(tensor.numpy())
    if array.size <= LISTED_VALUES:
        text += f" = {np.array2string(array, separator=', ')}".replace("\n", "")
    if array.size and (values.is_float(array) or array.dtype.kind in "iu"):
        array = array.astype(np.float32) if array.dtype.kind not in "fiu" else array
        nans, infinite = 0, 0
        if not np.isfinite([array.min(), array.max()]).all():  # a large weight is seldom copied
            nans, infinite = np.isnan(array).sum(), np.isinf(array).sum()
            array = array[np.isfinite(array)]
        if array.size:
            text += f", min {array.min():.4g}, max {array.max():.4g}"
        text += f", {nans} NaN, {infinite} Inf"
    return text
