"""In float16, gradients that overflow at any scale make loss scaling skip every update."""

from __future__ import annotations

from ..findings.finding import Finding, Skipped
from ..model import values
from ..rerun import rerun
from ..rerun.effects import Unrepeatable
from ..rerun.op_log import OpLog
from ..sources.step import Step
from .check import Check, Results
from .evidence import nan_origin
from .evidence.progress import Progress
from .evidence.step_facts import named

STREAK = 20
FIX = 'Clip that op\'s input, give its layer dtype="float32", or use mixed_bfloat16.'


class SkippedUpdates(Check):
    rule, needs_all_rules = "skipped-updates", False

    def on_trend(self, progress: Progress, step: Step, is_last: bool) -> Results:
        losses = progress.losses
        streaks, rest = divmod(losses.skipped, STREAK)
        # Ever more seldom, since a scale may also rest at 1 with no harm.
        if losses.scale > 1 or rest or bin(streaks).count("1") != 1 or not self.run.mode.examines:
            return
        try:
            log = rerun.rerun(step.call, OpLog(step.batch)) if step.call else step.op_log
        except Unrepeatable as why:
            yield Skipped(f"a step cannot be examined: {why}")
            return
        flawed = next((g for g, _ in log.gradients if values.flaw(g)), None) if log else None
        if not log or flawed is None or not (op := nan_origin.trace_back(log, flawed)[0]):
            return
        shown, dtype = op.forward or op, op.outputs[0].dtype.name
        what = f"{'The gradient of op' if op.in_gradient else 'Op'} {shown.kind}{named(shown)}"
        harm = "overflows" if values.flaw(op.outputs[0]) == "Inf" else "gives NaN in"
        damage = f"Loss scaling has skipped {losses.skipped} updates in a row"
        cause = (
            f"No weight has moved in those steps. {what} {harm} {dtype}, which spoils the gradient "
            f"at any scale: that is down to {losses.scale:.3g}."
        )
        yield Finding(damage, cause, nan_origin.line_of(shown, log), self.rule, FIX)
