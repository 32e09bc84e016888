"""Most of the training time goes into waiting for batches."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from ..findings.finding import Finding
from ..model.run import Run
from ..monitor import stacks
from ..monitor.sample import Sample
from ..monitor.stacks import Frame
from ..protocol.status import CHECKS, INPUT, duration
from .check import Check, Results

MOST = 0.5
# A loader in Python also slows the steps, which share Python's lock with it.
ALWAYS, OFTEN = 0.8, 0.25
LEAST_SAMPLES, LEAST_STEPS = 10, 5
LEAST_UNSEEN_SECONDS = 3  # with no loader in Python: a pipeline also takes time to start
KEPT_SAMPLES = 2400  # two minutes
FIX = "Prepare the data once ahead of training, cache() it, or load it in parallel with prefetch()."


class _Moment(NamedTuple):
    step: int
    seconds: float
    waiting: list[Frame]  # the line that waits for a batch, if any does
    making: list[Frame]  # the lines that are at work on one


class SlowInput(Check):
    rule = "slow-input"

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._moments: list[_Moment] = []

    def on_sample(self, sample: Sample) -> Results:
        is_training = self.run.clock.last_step and not sample.is_stalled
        if is_training and sample.activity != CHECKS:
            waiting = sample.stack.users[:1] * (sample.activity == INPUT)
            self._moments.append(_Moment(self.run.step, sample.seconds, waiting, _making(sample)))
        return self.on_exit() if len(self._moments) >= KEPT_SAMPLES else ()

    def on_exit(self) -> Results:
        """By the later steps, since the first epoch may fill a cache."""
        moments, self._moments, last = self._moments, [], self.run.step
        later = [each for each in moments if last / 2 < each.step < last]
        total = sum(each.seconds for each in later)
        waited = sum(each.seconds for each in later if each.waiting)
        worked = sum(each.seconds for each in later if each.making)
        is_most = waited > total * (OFTEN if worked > ALWAYS * total else MOST)
        if not is_most or last < LEAST_STEPS or len(later) < LEAST_SAMPLES:
            return
        lines = [line for each in later if each.waiting for line in each.making or each.waiting]
        # A comprehension on one line is several frames.
        [(most, _)] = Counter((line.file, line.line) for line in lines).most_common(1)
        line = next(line for line in lines if (line.file, line.line) == most)
        cause = f"That is {duration(waited)} of the latest {duration(total)}. "
        if any(line in each.making for each in later):
            cause += f"The loader is at work {worked / total:.0%} of the time, mostly on this line."
        elif waited < LEAST_UNSEEN_SECONDS:
            return
        else:
            cause += (
                "The time goes into tf.data's own ops or other processes, for this line's data."
            )
        damage = f"Training waits for its input {waited / total:.0%} of the time"
        yield Finding(damage, cause, [line.place()], self.rule, FIX, is_note=True)


def _making(sample: Sample) -> list[Frame]:
    busy = [each for each in sample.threads if each.users and each.labels[0] != stacks.WAITS]
    loaders = [each for each in busy if stacks.LOADER in each.labels and not each.pulls]
    is_fed = sample.activity == INPUT and sample.stack.labels[:1] == [stacks.WAITS]  # by a queue
    return list({each.users[0] for each in loaders or busy * is_fed})
