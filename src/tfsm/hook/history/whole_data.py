"""Tell an input that is all of the data from a batch. A record holds batches only."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import tensors
from .step_log import LoggedCall

MANY_ROWS = 4096
IS_CUT = "[?]"  # an input's key with this ending says that the step takes only some of its rows
WHY = "the step is given all of the data, which no record holds"


def keys_in(call: LoggedCall, others: list[LoggedCall]) -> set[str]:
    """It is the same at each step, and has many rows, or comes with the rows to take."""
    earlier = next((c for c in reversed(others) if c.site is call.site and c is not call), None)
    indices = [_rows(leaf) for leaf in tensors.leaves(call.inputs) if _is_an_index(leaf)]

    def is_whole(key: str, value: Any) -> bool:
        rows = max(map(_rows, tensors.leaves(value)), default=0)
        has_index = key + IS_CUT in call.inputs or any(0 < n <= rows / 2 for n in indices)
        has_many = rows > MANY_ROWS
        if not earlier:
            return has_index and has_many
        return (has_index or has_many) and tensors.are_same(value, earlier.inputs.get(key))

    return {key for key, value in call.inputs.items() if is_whole(key, value)}


def _rows(leaf: Any) -> int:
    shape = tensors.parts(leaf)[0].shape
    return int(shape[0]) if len(shape) else 0


def _is_an_index(leaf: Any) -> bool:
    part = tensors.parts(leaf)[0]
    return len(part.shape) == 1 and np.asarray(part).dtype.kind in "iu"
