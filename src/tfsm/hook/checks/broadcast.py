"""A column of predictions meets a row of labels, and every pair is compared."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..findings.finding import Finding
from ..model import values
from ..rerun.op_log import Op
from .check import Check, Results
from .evidence.flow import DIFFERENCES
from .evidence.step_facts import StepFacts, blame, is_evenly_spaced

KINDS = (*DIFFERENCES, "Mul", "RealDiv", "AddV2")
FIX = "Give both one shape, as with tf.squeeze(predictions, -1) or labels[:, None]."


class Broadcast(Check):
    rule = "broadcast"

    def on_first_batches(self, facts: StepFacts) -> Results:
        flow = facts.flow
        for op in flow.ops:
            shapes = [values.shape(value) for value in op.inputs] if op.kind in KINDS else [()]
            rows = max(shapes[0], default=0)
            if rows < 2 or sorted(shapes) != [(rows,), (rows, 1)]:
                continue
            labels = [value for value in op.inputs if not flow.is_learnt(value)]
            # Where both sides are learnt, as in a contrastive loss, the pairs are meant as a rule.
            is_wrong = (
                not _is_grid(facts, labels[0]) if len(labels) == 1 else _meets_labels(facts, op)
            )
            if is_wrong and flow.is_in_loss(op):
                damage = f"Shapes {shapes[0]} and {shapes[1]} broadcast to {(rows, rows)}"
                cause = f"Op {op.kind} pairs each row with every other, and not with its own alone."
                yield Finding(damage, cause, blame(op), self.rule, FIX)
                return


def _meets_labels(facts: StepFacts, pairs: Op) -> bool:
    """Is the square then compared with one label for each row?"""
    flow = facts.flow
    for op in (op for op in flow.ops if op.kind in DIFFERENCES):
        for square, labels in (op.inputs, op.inputs[::-1]):
            if flow.maker(square) is pairs and flow.is_learnt(square) and flow.is_data(labels):
                return not flow.is_learnt(labels) and values.array(labels).size == len(square)
    return False


def _is_grid(facts: StepFacts, value: Any) -> bool:
    """Such as bins, of which there happen to be as many as rows."""
    given = values.array(value).ravel()
    parts = (values.array(part).ravel() for part in values.parts(facts.log.batch))
    is_in_batch = any(part.shape == given.shape and np.allclose(part, given) for part in parts)
    return is_evenly_spaced(given) and not is_in_batch
