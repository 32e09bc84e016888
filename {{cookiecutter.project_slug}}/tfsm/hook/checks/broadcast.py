"""A column of predictions meets a row of labels, and every pair is compared."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..debugger import values
from ..rerun.evidence import Op
from .facts import Finding
from .flow import DIFFERENCES
from .look import Look, blame, is_evenly_spaced

KINDS = (*DIFFERENCES, "Mul", "RealDiv", "AddV2")
FIX = "Give both one shape, as with tf.squeeze(predictions, -1) or labels[:, None]."


def find(look: Look) -> Finding | None:
    flow = look.flow
    for op in flow.ops:
        shapes = [values.shape(value) for value in op.inputs] if op.kind in KINDS else [()]
        rows = max(shapes[0], default=0)
        if rows < 2 or sorted(shapes) != [(rows,), (rows, 1)]:
            continue
        labels = [value for value in op.inputs if not flow.is_learnt(value)]
        # Where both sides are learnt, as in a contrastive loss, the pairs are meant as a rule.
        is_wrong = not _is_grid(look, labels[0]) if len(labels) == 1 else _meets_labels(look, op)
        if is_wrong and flow.is_in_loss(op):
            damage = f"Shapes {shapes[0]} and {shapes[1]} broadcast to {(rows, rows)}"
            cause = f"Op {op.kind} pairs each row with every other, and not with its own alone."
            return Finding(damage, cause, blame(op), "broadcast", FIX)
    return None


def _meets_labels(look: Look, pairs: Op) -> bool:
    """Is the square then compared with one label for each row?"""
    flow = look.flow
    for op in (op for op in flow.ops if op.kind in DIFFERENCES):
        for square, labels in (op.inputs, op.inputs[::-1]):
            if flow.maker(square) is pairs and flow.is_learnt(square) and flow.is_data(labels):
                return not flow.is_learnt(labels) and values.array(labels).size == len(square)
    return False


def _is_grid(look: Look, value: Any) -> bool:
    """Such as bins, of which there happen to be as many as rows."""
    given = values.array(value).ravel()
    parts = (values.array(part).ravel() for part in values.parts(look.evidence.batch))
    is_in_batch = any(part.shape == given.shape and np.allclose(part, given) for part in parts)
    return is_evenly_spaced(given) and not is_in_batch
