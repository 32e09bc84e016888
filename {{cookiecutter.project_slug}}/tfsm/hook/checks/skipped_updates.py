"""In float16, gradients that overflow at any scale make loss scaling skip every update."""

from __future__ import annotations

from ..debugger import values
from ..rerun.evidence import Evidence
from . import nan
from .course import Course
from .facts import Finding
from .look import named

STREAK = 20
FIX = 'Clip that op\'s input, give its layer dtype="float32", or use mixed_bfloat16.'


def is_suspected(course: Course) -> bool:
    """Ever more seldom, since a scale may also rest at 1 with no harm."""
    streaks, rest = divmod(course.skipped, STREAK)
    return course.scale <= 1 and not rest and bin(streaks).count("1") == 1


def find(course: Course, evidence: Evidence) -> Finding | None:
    flawed = next((g for g, _ in evidence.gradients if values.flaw(g)), None)
    op = None if flawed is None else nan.trace_back(evidence, flawed)[0]
    if not op:
        return None
    shown, dtype = op.forward or op, op.outputs[0].dtype.name
    what = f"{'The gradient of op' if op.in_gradient else 'Op'} {shown.kind}{named(shown)}"
    harm = "overflows" if values.flaw(op.outputs[0]) == "Inf" else "gives NaN in"
    damage = f"Loss scaling has skipped {course.skipped} updates in a row"
    cause = (
        f"No weight has moved in those steps. {what} {harm} {dtype}, which spoils the gradient "
        f"at any scale: that is down to {course.scale:.3g}."
    )
    return Finding(damage, cause, nan.line_of(shown, evidence), "skipped-updates", FIX)
