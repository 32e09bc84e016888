"""No step has ended for a while. A sound program may pause too, so this is only a note."""

from __future__ import annotations

import time
from pathlib import Path

from ..findings.finding import Finding
from ..model.run import Run
from ..monitor.sample import Sample
from ..protocol import status, timeouts
from ..protocol.status import duration
from .check import Check, Results
from .evidence import dead_threads, hosts

GROWTH = 3  # of the time, from one note on a stall to the next
SHOWN_HOSTS = 4
DOING = {
    status.INPUT: "It is waiting for a batch. ",
    status.VALIDATION: "It is in validation. ",
    status.PREDICTION: "It is making predictions. ",
    status.CALLBACKS: "It is in a callback. ",
    status.TRACING: "It is tracing a graph. ",
}


class Stall(Check):
    rule, needs_all_rules = "stall", False

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._idle = self._told_at = 0.0  # of this stall
        self._is_validation = False
        self._longest_validation = 0.0  # that has ended: each epoch's would be told again

    def on_tick(self, sample: Sample) -> Results:
        if sample.idle < self._idle - 1:
            if self._is_validation:
                self._longest_validation = max(self._longest_validation, self._idle)
            self._told_at, self._is_validation = 0, False
        self._idle = sample.idle
        self._is_validation |= sample.is_stalled and sample.activity == status.VALIDATION
        usual = self._longest_validation * (sample.activity == status.VALIDATION)
        if sample.is_stalled and sample.idle >= GROWTH * max(self._told_at, usual):
            self._told_at = sample.idle
            yield self._note(sample)

    def _note(self, sample: Sample) -> Finding:
        since = time.strftime("%H:%M:%S %Z", time.localtime(time.time() - sample.idle))
        damage = f"No step has ended for {duration(sample.idle)}, since {since}"
        if self.run.clock.last_step is None:
            first = "None has ended yet. "
        else:  # in Session code no step may have been counted
            first = f"The script has come to step {self.run.step}. " if self.run.step else ""
        busy = "uses no processor time" if sample.is_quiet else "is computing"
        lines = [f"{first}{DOING.get(sample.activity, '')}The process {busy}.", *sample.described()]
        lines += map(str, dead_threads.latest.copy())
        others = hosts.others(Path(self.run.job.output_dir))
        others.sort(key=lambda other: other.step == self.run.step)  # the odd ones first
        lines += [hosts.described(other) for other in others[:SHOWN_HOSTS]]
        if len(others) > SHOWN_HOSTS:
            lines.append(f"{len(others) - SHOWN_HOSTS} more hosts: see `tfsm status`.")
        fix = f"The run goes on. If such a pause is normal, raise {timeouts.PREFIX}STALL."
        stack = [frame.place() for frame in sample.awaited.users]
        cause = "\n".join(lines)
        return Finding(damage, cause, stack, self.rule, fix, is_note=True, is_repeated=True)
