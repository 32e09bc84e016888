"""Labels that a cross-entropy cannot mean."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..findings.finding import Finding
from ..model import places, values
from ..rerun.op_log import CrossEntropy
from .check import Check, Results
from .evidence.step_facts import StepFacts, span

SHARE = 0.1
MARGIN = 0.25  # labels are made noisy on purpose, as for a GAN


class BadLabels(Check):
    rule = "bad-labels"

    def on_first_batches(self, facts: StepFacts) -> Results:
        for loss in facts.flow.losses:
            labels = values.array(loss.labels)
            is_given = labels.size and not facts.flow.is_learnt(loss.labels)
            if is_given and (problem := _problem(loss, labels)):
                damage = f"The labels do not suit {loss.name.removesuffix('_v2')}"
                yield Finding(damage, problem[0], places.current(), self.rule, problem[1])
                return


def _is_shifted(labels: Any) -> bool:
    """Rows of zeros alone may be meant, for data with no label."""
    is_one_hot = set(np.unique(labels)) == {0, 1} and labels.sum(axis=1).max() == 1
    has_rest = labels.shape[1] > 1 and labels[:, 1:].any(axis=0).all() and not labels[:, 0].any()
    return bool(is_one_hot and has_rest and np.mean(~labels.any(axis=1)) > SHARE)


def _problem(loss: CrossEntropy, labels: Any) -> tuple[str, str] | None:
    if "sparse" in loss.name:
        fractions = labels[np.abs(labels - np.round(labels)) > 1e-3]
        if not fractions.size:
            return None
        return (
            f"It cuts them down to class numbers, but {fractions.size} of {labels.size} are "
            f"fractions, such as {fractions[0]:.3g}.",
            "Leave the labels unscaled, or use a regression loss such as mse.",
        )
    is_categorical = "categorical" in loss.name or "softmax" in loss.name
    if is_categorical and labels.ndim == 2 and _is_shifted(labels):
        return (
            f"No row has class 0, and {np.mean(~labels.any(axis=1)):.0%} have no class at all.",
            "Number the classes from 0 before one_hot, which drops a number that is too large.",
        )
    outside = (labels < -MARGIN) | (labels > 1 + MARGIN)
    is_marked_missing = set(np.unique(labels)) >= {-1, 0} and set(labels[outside]) == {-1}
    is_weighted = (
        labels.ndim > 1
        and labels.shape[-1] > 1
        and labels.min() == 0
        and (np.count_nonzero(labels, axis=-1) <= 1).all()
    )
    if not outside.any() or is_marked_missing or is_weighted:
        return None
    return (
        f"It needs them from 0 to 1, but they run from {span(labels)}: "
        f"{outside.mean():.0%} are outside.",
        "Map them to 0 and 1 or scale them. Class numbers need a sparse loss, and amounts mse.",
    )
