"""Gather the facts of a step that ran as a graph.

Its loss is looked at each time. Where that would be slow, the weights are looked at only now and
then, and a replay then finds the step that damaged them.
"""

from __future__ import annotations

import weakref
from contextlib import ExitStack
from typing import Any

from ..checks.facts import Facts
from ..debugger import values
from ..protocol import diagnostics, state
from ..rerun import names, rerun, roles, snapshot
from ..rerun.evidence import Evidence
from ..rerun.recorder import CHEAP, Budget, Entry, Journal, time_share
from ..rerun.safety import Unrepeatable
from ..rerun.snapshot import Snapshot
from ..tracing.traces import Trace
from . import guard, metrics
from .counting import Step


class Checks:
    def __init__(self, updates: guard.Updates) -> None:
        self._updates, self._budget = updates, Budget(share=time_share())
        self._unchecked: dict[Journal, Entry] = {}  # each with its latest entry
        # The latest step, if its logs have a metric of NaN. More batches may yet mend that.
        self._unsettled: tuple[weakref.ref[Entry], Any] | None = None
        # For each graph, the outputs whose flaws proved to be no harm.
        self._harmless: weakref.WeakKeyDictionary[Trace, set[int]] = weakref.WeakKeyDictionary()

    def after(self, entry: Entry, result: Any) -> None:
        if not state.guarding:
            return
        journal, losses = entry.journal, rerun.logged_loss(result)
        harmless = set() if losses else self._harmless.setdefault(entry.call.trace, set())
        outputs = dict(enumerate([] if losses else values.leaves(result)))
        flawed = {i: v for i, v in outputs.items() if i not in harmless and values.flaw(v)}
        if state.job.only_records:
            is_cheap, is_last_chance = False, bool(journal.closed) and _is_small(journal)
        else:
            # A late stop would show the locals of a later iteration, of which fit() has none.
            is_cheap = not state.here.turn and _is_small(journal)
            is_last_chance = bool(journal.closed or entry.problem)
        is_spoiled = (
            losses
            and len(result) > 1
            and state.job.applies(metrics.RULE)
            and any(not metrics.is_told(n) for n in metrics.logged_nan(result))
        )
        self._unsettled = (weakref.ref(entry), result) if is_spoiled else None
        if flawed or is_cheap or is_last_chance or is_spoiled or any(map(values.flaw, losses)):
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

    def end_epoch(self) -> None:
        self.catch_up_all()
        unsettled, self._unsettled = self._unsettled, None
        if unsettled and state.guarding and (entry := unsettled[0]()):
            _report_metric(metrics.logged_nan(unsettled[1])[0], entry)

    def _check(self, entry: Entry, losses: list[Any], outputs: list[Any]) -> bool:
        """Say whether a replay has shown the outputs to be harmless."""
        journal = entry.journal
        self._unchecked.pop(journal, None)
        damaged = rerun.damaged(journal.written.values())
        if damaged and not entry.problem and len(journal.entries) - journal.checked > 1:
            first = _first_to_damage(journal) or entry
            if first is not entry:
                entry, losses, outputs = first, [], []
        is_sound = not (damaged or outputs or any(map(values.flaw, losses)))
        if is_sound and state.job.applies(metrics.RULE):
            _check_metrics(entry)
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
                    self._updates.report(finding, entry.step, None)
        if finding or not replayed:
            return False
        if not any(values.flaw(gradient) for gradient, _ in replayed[0].gradients):
            return True
        weights = snapshot.resources(variable for _, variable in replayed[0].gradients)
        # The script may apply them.
        self._updates.expect(replayed[0], weights, Snapshot(weights), _step(entry, replayed))
        return False


def _is_small(journal: Journal) -> bool:
    return snapshot.size_of(journal.written.values()) <= CHEAP


def _check_metrics(entry: Entry) -> None:
    journal = entry.journal

    def spoiled() -> list[str]:
        found = roles.spoiled_metrics(list(journal.written.values()))
        return [name for name in found if not metrics.is_told(name)]

    if names := spoiled():
        if not entry.problem and len(journal.entries) - journal.checked > 1:
            with diagnostics.swallowed("find the step that spoiled a metric", Unrepeatable):
                entry = journal.first_after_which(lambda: bool(spoiled())) or entry
        _report_metric(names[0], entry)


def _report_metric(name: str, entry: Entry) -> None:
    with ExitStack() as stack:
        replayed = []
        with diagnostics.swallowed("replay a step for its metric", Unrepeatable):
            stack.enter_context(entry.rewound())
            replayed.append(rerun.replay(entry.call, entry.batch))
        metrics.report(name, replayed[0] if replayed else None, _step(entry, replayed))


def _first_to_damage(journal: Journal) -> Entry | None:
    with diagnostics.swallowed("find the step that damaged a weight", Unrepeatable):
        return journal.first_after_which(lambda: bool(rerun.damaged(journal.written.values())))
    return None


def _step(entry: Entry, replayed: list[Evidence]) -> Step:
    weights = [r.variable for r in entry.journal.used.values() if r.is_weight]
    step = Step(entry.batch, entry.call, weights, number=entry.step, take=entry.take)
    step.evidence = replayed[0] if replayed else None
    if replayed and replayed[0].losses:
        step.loss, step.gradients = replayed[0].losses[-1], replayed[0].gradients
    else:
        step.unknown = "the step cannot be replayed"
    return step
