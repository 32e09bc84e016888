"""Memory grows steadily while the script trains. A cache or a replay buffer may do that too."""

from __future__ import annotations

from typing import NamedTuple

import tensorflow as tf

from ..adapters import tf_private
from ..findings.finding import Finding
from ..model import places
from ..model.run import Run
from ..monitor import stacks
from ..monitor.sample import Sample
from ..protocol.status import duration, size
from ..rerun import creation_sites
from .check import Check, Results
from .evidence import endless, holders
from .evidence.holders import Holder

RISES = 5  # in a row. One more then shows what has grown.
LEAST = 120 * 10**6  # bytes in all, which is more than the step log can take
STEADY = 1 / 3  # of the mean rise, for each
EXPLAINS = 0.2  # of the growth
KEPT_MARKS = 48
STRIDES = (1, 2, 4, 8)
MARK_SECONDS = 1.0  # in a loop of the user's, and ten times that within an epoch of fit()


class Mark(NamedTuple):
    time: float
    step: int
    epochs: int
    used: int


class _Marks:
    """Evenly spread over the whole run, so that a slow leak shows too."""

    def __init__(self) -> None:
        self._kept: list[Mark] = []
        self._count, self._stride = 0, 1
        self._latest: list[Mark] = []
        # From, to, and the holders then.
        self.suspected: tuple[Mark, Mark, dict[int, Holder]] | None = None

    def add(self, mark: Mark) -> Mark | None:
        """Give the one since which memory has grown steadily."""
        self._latest = [*self._latest[-RISES:], mark]
        candidates = [self._latest]
        if self._count % self._stride == 0:
            self._kept.append(mark)
            candidates += [self._kept[::-stride][RISES::-1] for stride in STRIDES]
            if len(self._kept) > KEPT_MARKS:
                self._kept, self._stride = self._kept[::2], 2 * self._stride
        self._count += 1
        return next((marks[0] for marks in candidates if _is_steady(marks)), None)


def _is_steady(marks: list[Mark]) -> bool:
    rises = [later.used - earlier.used for earlier, later in zip(marks, marks[1:])]
    return len(rises) == RISES and sum(rises) >= LEAST and min(rises) >= STEADY * sum(rises) / RISES


class MemoryGrowth(Check):
    rule, needs_all_rules = "memory-growth", False

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._by_epoch, self._by_time, self._epochs = _Marks(), _Marks(), 0
        self._epochs_step = 0  # the end of fit() is told as an epoch's too
        self._marked = Mark(0, 0, 0, 0)  # by time
        self._quiet_below = 0  # after a note, until memory has doubled

    def on_epoch_end(self) -> Results:
        if self.run.step != self._epochs_step:
            self._epochs, self._epochs_step = self._epochs + 1, self.run.step
            yield from self._add(self._by_epoch, self._mark())

    def on_tick(self, sample: Sample) -> Results:
        seconds = MARK_SECONDS * (10 if stacks.FIT in sample.stack.labels else 1)
        has_stepped = self.run.step > self._marked.step
        if has_stepped and self.run.clock.now() - self._marked.time >= seconds:
            self._marked = self._mark()
            yield from self._add(self._by_time, self._marked)

    def _survey(self, stack: stacks.Stack) -> dict[int, Holder]:
        return holders.survey(stack.live_frames(), self.run.clock.given())

    def _mark(self) -> Mark:
        return Mark(self.run.clock.now(), self.run.step, self._epochs, self.run.memory.used())

    def _add(self, marks: _Marks, mark: Mark) -> Results:
        first, stack = marks.add(mark), stacks.of_thread(self.run.clock.thread)
        if mark.used < self._quiet_below or not stack:
            marks.suspected = None
        elif not marks.suspected:
            marks.suspected = first and (first, mark, self._survey(stack))
        else:
            first, last, earlier = marks.suspected
            if mark.step - last.step < (last.step - first.step) / RISES * 0.9:
                return
            marks.suspected = None
            if mark.used - last.used >= STEADY * (last.used - first.used) / RISES:
                self._quiet_below = 2 * mark.used
                cause, line, fix = _keeper(earlier, self._survey(stack), mark.used - last.used)
                yield self._note(first, mark, cause, line or [f.place() for f in stack.users], fix)

    def _note(
        self, first: Mark, last: Mark, cause: str, stack: list[places.Place], fix: str
    ) -> Finding:
        grown, room = last.used - first.used, self.run.memory.room()
        epochs, steps = last.epochs - first.epochs, last.step - first.step
        rate = (
            f"{size(grown / epochs)} each epoch"
            if epochs >= RISES
            else f"{size(grown / steps)} each step"
        )
        left = duration(room / grown * (last.time - first.time))
        cause = (
            f"It has gone from {size(first.used)} at step {first.step} to {size(last.used)} at "
            f"step {last.step}. At that rate the remaining {size(room)} last {left}.\n{cause}"
        )
        damage = f"Memory grows by about {rate}"
        return Finding(damage, cause, stack, self.rule, fix, is_note=True, is_repeated=True)


def _keeper(
    earlier: dict[int, Holder], now: dict[int, Holder], grown: int
) -> tuple[str, list[places.Place], str]:
    growth = {
        h: (h.length - earlier[key].length) * h.item_size
        for key, h in now.items()
        if key in earlier
    }
    holder = max(growth, key=growth.__getitem__, default=None)
    if holder and growth[holder] >= EXPLAINS * grown:
        cause = (
            f"`{holder.name}` keeps it: that has {holder.length} items of about "
            f"{size(holder.item_size)} each."
        )
        fix = "Keep only the latest items or their summary, or write them to a file."
        return cause, holders.line_that_adds_to(holder.name), fix
    for dataset in (each for each in creation_sites.alive() if isinstance(each, tf.data.Dataset)):
        if tf_private.link_of(dataset).kind == "Cache" and endless.why(dataset):
            cause = "This cache() never fills, as its data never ends."
            return cause, creation_sites.of([dataset]), "Call cache() before repeat()."
    cause = "No list or dict of the script's grows with it, so a library keeps it."
    fix = "Look for a cache() that is still filling, and for models or tf.functions made in a loop."
    return cause, [], fix
