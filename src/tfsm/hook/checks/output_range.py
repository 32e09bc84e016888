"""Targets that the last activation cannot reach."""

from __future__ import annotations

import math

from ..findings.finding import Finding
from ..model import values
from ..rerun.op_log import Op
from .check import Check, Results
from .evidence.flow import DIFFERENCES
from .evidence.step_facts import StepFacts, blame, named, span

RANGES = {
    "Sigmoid": (0, 1),
    "Softmax": (0, 1),
    "Tanh": (-1, 1),
    "Relu": (0, math.inf),
    "Softplus": (0, math.inf),
    "Relu6": (0, 6),
}
MARGIN = 0.05
SHARE = 0.1
FIX = "Leave the last layer linear, or scale the targets into that range."


class OutputRange(Check):
    rule = "output-range"

    def on_first_batches(self, facts: StepFacts) -> Results:
        flow = facts.flow
        for op in flow.ops:
            if op.kind not in DIFFERENCES or op.loss:
                continue
            for output, given in (op.inputs, op.inputs[::-1]):
                head = flow.maker(output)
                if not (head and _activation(head) in RANGES and flow.is_learnt(output)):
                    continue
                if flow.is_learnt(given) or not flow.is_data(given):
                    continue
                (low, high), targets = RANGES[_activation(head)], values.array(given)
                outside = ((targets < low - MARGIN) | (targets > high + MARGIN)).mean()
                if outside > SHARE and flow.is_in_loss(op):
                    reach = f"{low} to {high}" if high < math.inf else "0 and above"
                    damage = (
                        f"The {_activation(head).lower()}{named(head)} cannot reach the targets"
                    )
                    cause = (
                        f"It gives {reach}, but {outside:.0%} of the targets are outside that: "
                        f"they run from {span(targets)}."
                    )
                    yield Finding(damage, cause, blame(head), self.rule, FIX)
                    return


def _activation(op: Op) -> str:
    """A recurrent layer mixes its tanh with gates, which keep it in range."""
    cells = (getattr(owner, "cell", None) for owner in op.stock)
    names = (getattr(getattr(cell, "activation", None), "__name__", "") for cell in cells)
    return "Tanh" if "tanh" in names else op.kind
