"""Put each step's facts to the rules, and report what they find."""

from __future__ import annotations

import linecache
import os
import threading
from contextlib import nullcontext
from dataclasses import dataclass, field

from ..debugger import stops
from ..replay import names, rerun
from ..replay.evidence import Evidence
from ..replay.snapshot import Resource, Snapshot
from ..rules import nan
from ..rules.facts import Facts, Finding, Rule
from ..shared import state
from ..shared.console import say

RULES: list[Rule] = [nan.find]
REPORT = "nan-report.txt"


def judge(facts: Facts) -> Finding | None:
    with state.setting(evidence=None):
        return next(filter(None, (rule(facts) for rule in RULES)), None)


def report(finding: Finding, step: int, before: Snapshot | None = None) -> None:
    """Tell the user, and stop with the variables as they were before the step."""
    if not state.guarding:  # another thread was first
        return
    state.end_guard()
    lines = [f"{finding.damage} at step {step}. {finding.cause}"]
    for place in finding.stack[:1]:
        lines += [f"  {place}", f"    {linecache.getline(place.file, place.line).strip()}"]
    say("\n".join(lines))
    with open(os.path.join(state.job.output_dir, REPORT), "w", encoding="utf-8") as file:
        file.write("\n".join(lines) + "\n")
    with state.setting(evidence=None), before.restored() if before else nullcontext():
        stops.stop_at(finding.stack)
    if state.job.on_nan == "fail":
        raise state.NanFound
    say("Training goes on as it would have, with the NaN guard off.")


@dataclass
class _Update:
    evidence: Evidence
    weights: list[Resource] = field(default_factory=list)
    before: Snapshot = field(default_factory=Snapshot)


class Updates:
    """Gradients that the script applies itself. They do harm, if any, by the next step."""

    def __init__(self) -> None:
        self._awaited: dict[int, list[_Update]] = {}  # by thread

    def expect(self, evidence: Evidence, weights: list[Resource], before: Snapshot) -> None:
        update = _Update(evidence, weights, before)
        self._awaited.setdefault(threading.get_ident(), []).append(update)

    def check(self, forget: bool = True) -> None:
        thread = threading.get_ident()
        self._check((self._awaited.pop if forget else self._awaited.get)(thread, []))

    def check_all_threads(self) -> None:
        while self._awaited:
            self._check(self._awaited.popitem()[1])

    @staticmethod
    def _check(updates: list[_Update]) -> None:
        for update in updates if state.guarding else ():
            evidence = update.evidence
            with state.setting(evidence=None):
                evidence.damaged = rerun.damaged(update.weights)
            if evidence.damaged:
                names.introduce(weight.variable for weight in update.weights)
                facts = Facts(lambda: evidence, damaged=evidence.damaged)  # noqa: B023
                if finding := judge(facts):
                    report(finding, evidence.step, update.before)
