"""Keep the step at which the loss took off, and stop there if training proves to diverge."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass

from ..checks import divergence
from ..checks.facts import Finding
from ..debugger import places
from ..history.reels import Clip
from ..protocol import diagnostics, state
from ..rerun import snapshot
from ..rerun.recorder import IN_MEMORY, Entry
from ..rerun.safety import Unrepeatable
from ..rerun.snapshot import Snapshot
from . import ledger
from .counting import Step
from .looks import Looks, shown


@dataclass
class Pin:
    step: Step
    rewound: Callable[[], AbstractContextManager[None]]
    stack: list[places.Place]
    earlier: Entry | None = None  # the step before it
    clip: Clip | None = None

    @classmethod
    def at(cls, step: Step) -> Pin:
        """After a graph's update, or before an eager loop's."""
        clip = step.take.flight.clip(step.take) if step.take else None
        if step.entry:
            entry = step.entry.pinned()
            if step.take:
                step.take.entry = weakref.ref(entry)
            before_it = (each for each in entry.journal.entries[-2::-1] if each.step < step.number)
            earlier = next((each.pinned() for each in before_it), None)
            return cls(step, entry.rewound, places.current(), earlier, clip)
        weights = [] if state.job.only_records else snapshot.resources(step.variables)
        before = Snapshot(weights if snapshot.size_of(weights) <= IN_MEMORY else ())
        return cls(step, before.restored, places.current(), None, clip)

    def report(self, finding: Finding, looks: Looks) -> None:
        if state.job.only_records:
            finding.stack = self.stack
            with state.setting(shown=self.step):
                ledger.report(finding, self.step.number)
            return
        if entry := self.earlier:
            attempt = diagnostics.swallowed("go back to before a takeoff", Unrepeatable)
            with attempt, entry.rewound():
                looks.take(Step(entry.batch, entry.call, number=entry.step), with_ops=False)
        step, evidence = self.step, None
        with ExitStack() as stack:
            try:
                stack.enter_context(self.rewound())
                evidence = looks.take(step, with_ops=False)
            except Unrepeatable as why:
                finding.cause += f" The weights at this stop are later ones, as {why}."
            finding.cause += divergence.circumstances(step.number, step.batch)
            finding.stack = self.stack
            with state.setting(shown=shown(step, evidence), in_step=True):
                ledger.report(finding, step.number)
