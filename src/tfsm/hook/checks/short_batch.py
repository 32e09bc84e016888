"""A step fails on a batch with fewer rows than the others."""

from __future__ import annotations

from ..findings.finding import Finding
from ..model import values
from .check import Check, Results
from .evidence.failed_step import FailedStep, gist, joined

FIX = "Take the batch size from tf.shape(x)[0], or batch with drop_remainder=True."


class ShortBatch(Check):
    rule = "short-batch"

    def on_error(self, failed: FailedStep) -> Results:
        if not failed.failure:
            return
        rows, usual = values.rows(failed.failure.step.batch), failed.failure.usual_rows
        if not 0 < rows < usual:
            return
        cause = (
            f"This batch has {rows} rows, and the earlier ones had {usual}. {gist(failed.error)}"
        )
        stack = failed.stack
        for op in (op for op in failed.log.ops if op.kind == "Reshape" and not op.in_gradient):
            before, after = values.shape(op.inputs[0]), values.shape(op.outputs[0])
            if op.stack and (*before[:1], *after[:1]) == (rows, usual):
                cause += f" This line has reshaped it from {before} to {after}."
                stack = joined(op.stack, stack[-1:])
                break
        yield Finding("A short last batch has failed", cause, stack, self.rule, FIX)
