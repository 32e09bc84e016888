"""Gather the facts of a step that ran as a graph.

Its loss is looked at each time. Where that would be slow, the weights are looked at only now and
then, and a replay then finds the step that damaged them.
"""

from __future__ import annotations

import weakref
from contextlib import ExitStack
from typing import Any

from ..debugger import values
from ..replay import names, rerun, snapshot
from ..replay.evidence import Evidence
from ..replay.recorder import CHEAP, Budget, Entry, Journal
from ..replay.safety import Unrepeatable
from ..replay.snapshot import Snapshot
from ..rules.facts import Facts
from ..shared import diagnostics, state
from ..tracing.traces import Trace
from . import guard
from .counting import Step


class Checks:
    def __init__(self, updates: guard.Updates) -> None:
        self._updates, self._budget = updates, Budget()
        self._unchecked: dict[Journal, Entry] = {}  # each with its latest entry
        # For each graph, the outputs whose flaws proved to be no harm.
        self._harmless: weakref.WeakKeyDictionary[Trace, set[int]] = weakref.WeakKeyDictionary()

    def after(self, entry: Entry, result: Any) -> None:
        if not state.guarding:
            return
        journal, losses = entry.journal, rerun.logged_loss(result)
        harmless = self._harmless.setdefault(entry.call.trace, set())
        outputs = dict(enumerate([] if losses else values.leaves(result)))
        flawed = {i: v for i, v in outputs.items() if i not in harmless and values.flaw(v)}
        # A late stop would show the locals of a later iteration, of which fit() has none.
        is_cheap = not state.here.turn and snapshot.size_of(journal.written.values()) <= CHEAP
        is_last_chance = bool(journal.closed or entry.problem)
        if flawed or is_cheap or is_last_chance or any(map(values.flaw, losses)):
            if flawed:
                self._updates.check(forget=False)
            if self._check(entry, losses, list(flawed.values())):
                harmless.update(flawed)
        elif self._budget.allows():
            with self._budget.spending():
                self._check(entry, losses, [])
        else:
            self._unchecked[journal] = entry

    def catch_up(self, journal: Journal | None) -> None:
        if journal and (entry := self._unchecked.pop(journal, None)) and state.guarding:
            with self._budget.spending():
                self._check(entry, [], [])

    def catch_up_all(self) -> None:
        for journal in list(self._unchecked):
            self.catch_up(journal)

    def _check(self, entry: Entry, losses: list[Any], outputs: list[Any]) -> bool:
        """Say whether a replay has shown the outputs to be harmless."""
        journal = entry.journal
        self._unchecked.pop(journal, None)
        damaged = rerun.damaged(journal.written.values())
        if damaged and not entry.problem and len(journal.entries) - journal.checked > 1:
            first = _first_to_damage(journal) or entry
            if first is not entry:
                entry, losses, outputs = first, [], []
        journal.checked = len(journal.entries)
        if damaged:
            names.introduce(r.variable for r in journal.used.values() if r.is_weight)
        with ExitStack() as stack:
            replayed: list[Evidence] = []

            def examine() -> Evidence:
                stack.enter_context(entry.rewound())
                replayed.append(rerun.replay(entry.call, entry.batch))
                return replayed[0]

            if finding := guard.judge(Facts(examine, losses, outputs, damaged)):
                with state.setting(shown=_step(entry, replayed), in_step=True):
                    guard.report(finding, entry.step)
        if finding or not replayed:
            return False
        if not any(values.flaw(gradient) for gradient, _ in replayed[0].gradients):
            return True
        weights = snapshot.resources(variable for _, variable in replayed[0].gradients)
        self._updates.expect(replayed[0], weights, Snapshot(weights))  # the script may apply them
        return False


def _first_to_damage(journal: Journal) -> Entry | None:
    with diagnostics.swallowed("find the step that damaged a weight", Unrepeatable):
        return journal.first_after_which(lambda: bool(rerun.damaged(journal.written.values())))
    return None


def _step(entry: Entry, replayed: list[Evidence]) -> Step:
    weights = [r.variable for r in entry.journal.used.values() if r.is_weight]
    step = Step(entry.batch, entry.call, weights, number=entry.step)
    if replayed and replayed[0].losses:
        step.loss, step.gradients = replayed[0].losses[-1], replayed[0].gradients
    else:
        step.unknown = "the step cannot be replayed"
    return step
