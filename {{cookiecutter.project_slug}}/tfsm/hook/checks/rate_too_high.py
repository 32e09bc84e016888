"""Updates so large that they undo what there was: from the start, or later in the run."""

from __future__ import annotations

from .course import BLOCK, Course
from .divergence import EXPLOSION
from .facts import Finding

RULE = "rate-too-high"
PATIENCE, LEAST = 20, 5
GAIN = 0.3  # the share of the first loss that must have been trained away
NOISES = 3  # and how many times the difference between two batches
RELAPSED_BLOCKS = 3
LEAST_MOVE = 0.01  # a smaller update undoes nothing


def find(course: Course, is_last: bool) -> Finding | None:
    """Its line is left to the caller, who knows the optimizer."""
    return _from_the_start(course, is_last) or _later(course, is_last)


def _from_the_start(course: Course, is_last: bool) -> Finding | None:
    is_due = course.count == PATIENCE or (is_last and LEAST <= course.count < PATIENCE)
    if not (is_due and course.moves and course.first > 0):
        return None
    (move, rate), now = max(course.moves, key=lambda pair: pair[0]), course.recent(LEAST)
    has_spiked = course.peak >= 2 * course.first
    if move <= 1 or now < course.first * (0.5 if has_spiked else 0.9):
        return None
    cause = (
        f"{f'At a rate of {rate:.3g}, one' if rate else 'One'} step moved the median kernel by "
        f"{move:.3g} times its own size. The loss began at {course.first:.3g}, "
        f"reached {course.peak:.3g}, and is {now:.3g}."
    )
    fix = "Divide the rate by 10 or 100. Adam starts well at 0.001, and SGD at 0.01."
    return Finding("The learning rate is too high", cause, [], RULE, fix)


def needs_move(course: Course) -> bool:
    """Should the kernels be measured now? Two steps in a row give one figure."""
    return course.count % BLOCK >= BLOCK - 2 and _has_relapsed(course)


def _has_relapsed(course: Course) -> bool:
    start, best = course.start, course.best
    if course.is_contested or not (course.relapse and start and best):
        return False
    has_learnt = start.loss - best.loss >= max(GAIN * abs(start.loss), NOISES * best.noise)
    return has_learnt and 0 < 2 * best.rate < course.relapse[-1].rate


def _later(course: Course, is_last: bool) -> Finding | None:
    start, best = course.start, course.best
    if course.relapsed_blocks < RELAPSED_BLOCKS or not (start and best and _has_relapsed(course)):
        return None
    first, latest = course.relapse[0], course.relapse[-1]
    move = course.moves[-1][0] if course.moves else 0
    is_exploding = latest.loss >= EXPLOSION * abs(best.loss) and not is_last  # see divergence
    if move < LEAST_MOVE or is_exploding:
        return None
    cause = (
        f"The loss fell from {start.loss:.3g} to {best.loss:.3g} by step {best.step + BLOCK - 1}, "
        f"at rates up to {best.rate:.3g}. It went wrong from step {first.step}, at a rate of "
        f"{first.rate:.3g}, and is now {latest.loss:.3g} at {latest.rate:.3g}. "
        f"An update now moves the median kernel by {move:.2g} of its size."
    )
    fix = "Make the schedule decay, or cap it."
    return Finding("The learning rate has grown too high", cause, [], RULE, fix)
