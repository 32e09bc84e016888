"""An op fails in a graph, whose error names no line."""

from __future__ import annotations

import tensorflow as tf

from ..findings.finding import Finding
from .check import Check, Results
from .evidence.failed_step import FailedStep, gist


class StepError(Check):
    rule = "error"

    def on_error(self, failed: FailedStep) -> Results:
        if failed.step and failed.step.call and isinstance(failed.origin, tf.errors.OpError):
            yield Finding("The step failed", gist(failed.origin), failed.stack, self.rule)
