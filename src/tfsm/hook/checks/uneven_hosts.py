"""This host waits in a step for another, which has finished its training with fewer."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from ..findings.finding import Finding
from ..model import places
from ..monitor import stacks
from ..monitor.sample import Sample
from ..protocol.status import STEPS
from ..sources import loops
from .check import Check, Results
from .evidence import hosts

FIX = (
    "Give each host as many batches: set steps_per_epoch on a repeated dataset, or take() the "
    "smallest shard's count."
)


class UnevenHosts(Check):
    rule, needs_all_rules = "uneven-hosts", False

    def on_tick(self, sample: Sample) -> Results:
        run = self.run
        if not (sample.is_stalled and sample.activity == STEPS and run.clock.is_in_collective):
            return
        for other in hosts.others(Path(run.job.output_dir)):
            # On other lines it may be between two phases, and saving.
            is_here = other.training_lines == [line for _, line in run.clock.lines]
            if is_here and (other.has_ended or other.is_past_training) and other.step < run.step:
                cause = (
                    f"Host {os.environ['SM_CURRENT_HOST']} has begun {run.step} steps, and "
                    f"{other.host} has left its training after {other.step}. Each step waits for "
                    f"all hosts, so this one cannot end.\n{hosts.described(other)}"
                )
                damage = "The hosts take different numbers of steps"
                yield Finding(damage, cause, _at_loop(sample.stack), self.rule, FIX)
                return


def _at_loop(stack: stacks.Stack) -> list[places.Place]:
    """The line that gives the batches: fit(), or the head of the loop."""
    found = stack.places()
    for depth, place in enumerate(found if stacks.FIT not in stack.labels else ()):
        for _, loop in loops.around([(place.file, place.line)]):
            return [replace(place, line=loop.lineno), *found[depth + 1 :]]
    return found
