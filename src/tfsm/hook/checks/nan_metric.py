"""A metric that has turned NaN, while the loss is fine."""

from __future__ import annotations

import weakref
from contextlib import ExitStack
from typing import Any

from ..findings.finding import Finding
from ..history.step_log import SavedStep
from ..model import values
from ..model.run import Run
from ..protocol import diagnostics, findings
from ..rerun import rerun, roles
from ..rerun.effects import Unrepeatable
from ..rerun.op_log import OpLog
from ..sources.step import Step, Training
from .check import Check, Results
from .evidence import nan_origin

RULE = "nan-metric"
FIX = "Guard its division, as with tf.math.divide_no_nan, or keep the counts and divide at the end."


class NanMetric(Check):
    rule, needs_all_rules = RULE, False

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        # The latest step, if its logs have a metric of NaN. More batches may yet mend that.
        self._unsettled: tuple[weakref.ref[Step], str] | None = None

    def on_step(self, step: Step) -> Results:
        logs = step.result if RULE in self.run.mode.rules and type(step.result) is dict else {}
        names = [n for n, v in logs.items() if "loss" not in str(n) and values.flaw(v) == "NaN"]
        names = [name for name in names if not is_told(self.run, name)]
        self._unsettled = (weakref.ref(step), names[0]) if names else None
        return self.on_review(step.training) if names and step.training else ()

    def on_review(self, training: Training) -> Results:
        def spoiled() -> list[str]:
            found = roles.spoiled_metrics(training.written) if RULE in self.run.mode.rules else []
            return [name for name in found if not is_told(self.run, name)]

        if (step := training.latest) and not training.has_failed and (names := spoiled()):
            saved = step.save()
            with diagnostics.swallowed("find the step that spoiled a metric", Unrepeatable):
                saved = saved and saved.first_after_which(lambda: bool(spoiled()))
            yield from _in_step(names[0], step, saved)

    def on_epoch_end(self) -> Results:
        unsettled, self._unsettled = self._unsettled, None
        if unsettled and (step := unsettled[0]()) and not is_told(self.run, unsettled[1]):
            yield from _in_step(unsettled[1], step, step.save())

    def on_write(self, handle: Any, value: Any) -> Results:
        name = roles.metric_of(id(handle))
        if name and values.flaw(value) == "NaN" and not is_told(self.run, name):
            yield finding(name, None, None)


def is_told(run: Run, name: str) -> bool:
    """Or it follows from a NaN that has been."""
    return RULE not in run.mode.rules or any(
        each.rule in findings.FAILING or f"the metric {name} " in each.message
        for each in run.findings
    )


def finding(name: str, log: OpLog | None, step: Step | None) -> Finding:
    damage = f"NaN reached the metric {name}"
    unseen = "That value was given to it here, or in a step that cannot be replayed."
    found = (log and nan_origin.in_result(log, damage)) or Finding(damage, unseen, [])
    found.rule, found.fix, found.step = RULE, FIX, step
    return found


def _in_step(name: str, step: Step, saved: SavedStep | None) -> Results:
    with ExitStack() as stack:
        log, shown = None, step.as_of(saved)
        with diagnostics.swallowed("replay a step for its metric", Unrepeatable):
            stack.enter_context(step.rewound(saved))
            if shown.call:
                log = rerun.rerun(shown.call, OpLog(shown.batch), strict=False)
        yield finding(name, log, step.as_of(saved, log))
