"""Run a step aside for the rules, and keep the time that gradient norms may take."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext

from ..debugger import values
from ..protocol import diagnostics, state
from ..rerun import rerun
from ..rerun.evidence import Evidence
from ..rerun.recorder import Budget
from ..rerun.safety import Unrepeatable
from . import scaling
from .counting import Step

# Gradient norms: at these ages while they have taken little time, and then in a share of it.
FIRST_NORMS, FREE_SECONDS, TIME_SHARE = (2, 5, 10, 20, 50, 100, 200, 500), 0.25, 0.01


class Looks:
    def __init__(self) -> None:
        self._budget, self._spent = Budget(share=TIME_SHARE), 0.0

    def take(self, step: Step, with_ops: bool = True, is_current: bool = True) -> Evidence | None:
        """With the step's own weights, it notes the gradient norm too."""
        evidence, began = None if step.call else step.evidence, time.perf_counter()
        with self._budget.spending(), diagnostics.swallowed("look at a step", Unrepeatable):
            if step.call:
                evidence = rerun.look(step.call, step.batch, with_ops)
            if evidence and evidence.gradients and is_current:
                norm = values.norm(scaling.undone(gradient) for gradient, _ in evidence.gradients)
                state.history.put("gradient_norm", step.number, norm)
        self._spent += time.perf_counter() - began
        return evidence

    def has_time(self, age: int) -> bool:
        return (age in FIRST_NORMS and self._spent < FREE_SECONDS) or self._budget.allows()


def release(step: Step, evidence: Evidence | None) -> None:
    if evidence and step.call:
        evidence.forget()


def shown(step: Step, evidence: Evidence | None) -> Step:
    """For a stop at which the variables are as they were before it."""
    if not step.call:
        return step
    copy = dataclasses.replace(step, entry=None, evidence=evidence)
    if evidence and evidence.losses:
        copy.loss, copy.gradients = evidence.losses[-1], evidence.gradients
    return copy


@contextmanager
def as_before(step: Step) -> Iterator[None]:
    with ExitStack() as stack:
        with diagnostics.swallowed("go back before the last step", Unrepeatable):
            stack.enter_context(step.entry.rewound() if step.entry else nullcontext())
        yield
