"""The loss took off, and then overflowed or never came back."""

from __future__ import annotations

from typing import Any

from ..debugger import values
from ..protocol import state
from .course import Course, Takeoff
from .facts import Finding
from .look import span

EXPLOSION = 1000  # times the usual loss
SWELLING = 100  # times the kernels' size
# Without an overflow.
JUMP, GROWTH, PATIENCE, LEAST = 20, 2, 100, 20
SHOWN_LOSSES = 5
FIX = "Lower the learning rate, cap its schedule, scale the inputs, or set clipnorm."


def overflow(course: Course, step: int, damage: str) -> Finding | None:
    """For a NaN or an Inf in training."""
    takeoff = course.takeoff
    if not (takeoff and takeoff.peak >= EXPLOSION * takeoff.usual):
        if not (course.count and course.growth() >= SWELLING):
            return None
        takeoff = takeoff or Takeoff(step, course.usual, course.rate, course.peak, length=0)
    every = " at every step" if takeoff.always_grew and takeoff.length > 1 else ""
    grew = f"It grew{every}, to {_losses(course, takeoff)}, until" if takeoff.length else "Then"
    return _finding(takeoff, f"{grew} {damage} at step {step}. The op that overflowed is innocent.")


def find(course: Course, is_last: bool) -> Finding | None:
    takeoff = course.takeoff
    if not takeoff or course.is_contested or takeoff.peak < JUMP * takeoff.usual:
        return None
    is_due = takeoff.length == PATIENCE or (is_last and takeoff.length >= LEAST)
    if not is_due or (growth := course.growth()) < GROWTH:
        return None
    return _finding(
        takeoff,
        f"It reached {takeoff.peak:.3g}, and has not recovered in {takeoff.length} steps: "
        f"{_losses(course, takeoff)}. The kernels have grown {growth:.3g} times.",
    )


def unrecovered(course: Course, step: int) -> Finding | None:
    """At the end of a replay of one that took off at that step."""
    takeoff = course.takeoff
    if not takeoff or (takeoff.step > step and takeoff.peak < JUMP * takeoff.usual):
        return None
    return _finding(takeoff, f"It has not recovered: {_losses(course, takeoff)}.")


def circumstances(step: int, batch: Any) -> str:
    """A further line, on the step at which it took off."""
    norms = state.history.series("gradient_norm")
    known = [f"{norm:.3g} at step {at}" for at, norm in zip(norms.steps, norms) if at <= step]
    facts = [f"The gradient norm was {', and '.join(known[-2:])}."] if known else []
    inputs = map(values.floats, values.parts(batch)[:1])
    facts += [f"The inputs run from {span(given)}." for given in inputs if given.size]
    return "\n" * bool(facts) + " ".join(facts)


def _losses(course: Course, takeoff: Takeoff) -> str:
    shown = list(course.latest)[-min(SHOWN_LOSSES, takeoff.length) :]
    return ", ".join(f"{loss:.3g}" for loss in shown)


def _finding(takeoff: Takeoff, sequel: str) -> Finding:
    rate = f", at a learning rate of {takeoff.rate:.3g}" if takeoff.rate else ""
    cause = f"The loss took off there from about {takeoff.usual:.3g}{rate}. {sequel}"
    return Finding("Training diverged", cause, [], "divergence", FIX)
