"""Put each step's facts to the rules, and report what they find."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field

from ..checks import nan
from ..checks.facts import Facts, Finding, Rule
from ..data import records
from ..debugger import values
from ..protocol import diagnostics, state
from ..protocol.console import say
from ..rerun import names
from ..rerun.evidence import Evidence
from ..rerun.recorder import CHEAP
from ..rerun.rerun import describe
from ..rerun.snapshot import Resource, Snapshot, size_of
from . import ledger
from .counting import Step

RULES: list[Rule] = [nan.find]


class _Failsafe:
    """An error of ours must not end a run that has asked only to be recorded."""

    def __enter__(self) -> None:
        return None

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if not isinstance(error, Exception) or not state.is_for_the_record:
            return False
        diagnostics.note("The recorder failed", error)
        state.stop_recording(f"The recorder has failed ({describe(error)})")
        return True


failsafe = _Failsafe()


def judge(facts: Facts) -> Finding | None:
    with state.setting(evidence=None):
        return next(filter(None, (rule(facts) for rule in RULES)), None)


def report(finding: Finding, step: int, before: Snapshot | None = None) -> None:
    """For a NaN in training. Stop with the variables as they were before the step."""
    if not state.guarding:  # another thread was first
        return
    state.end_guard()
    with state.setting(evidence=None), before.restored() if before else nullcontext():
        is_told = ledger.report(records.follow(finding), step)
    conclude(bool(is_told))


def conclude(is_told: bool) -> None:
    if is_told and state.job.on_nan == "fail":
        raise state.NanFound
    if is_told and state.job.on_nan:
        say("Training goes on as it would have, with the NaN guard off.")


@dataclass
class _Update:
    evidence: Evidence
    weights: list[Resource] = field(default_factory=list)
    before: Snapshot = field(default_factory=Snapshot)
    step: Step | None = None


class Updates:
    """Gradients that the script applies itself. They do harm, if any, by the next step."""

    def __init__(self, on_nan: Callable[[Finding, int, Snapshot | None], None]) -> None:
        self.report = on_nan
        self._awaited: dict[int, list[_Update]] = {}  # by thread

    def expect(
        self,
        evidence: Evidence,
        weights: list[Resource],
        before: Snapshot,
        step: Step | None,
    ) -> None:
        update = _Update(evidence, weights, before, step)
        self._awaited.setdefault(threading.get_ident(), []).append(update)

    def check(self, forget: bool = True) -> Snapshot:
        """Give the weights that it has read, where they are few enough to be kept."""
        thread = threading.get_ident()
        return self._check((self._awaited.pop if forget else self._awaited.get)(thread, []))

    def check_all_threads(self) -> None:
        while self._awaited:
            self._check(self._awaited.popitem()[1])

    def _check(self, updates: list[_Update]) -> Snapshot:
        read = Snapshot()
        for update in updates if state.guarding else ():
            evidence = update.evidence
            with state.setting(evidence=None):
                now = Snapshot(update.weights)
                flawed = (pair for pair in now.pairs if pair[1].is_weight and values.flaw(pair[0]))
                evidence.damaged = [(value, resource.variable) for value, resource in flawed]
            read = now if size_of(update.weights) <= CHEAP else read
            if evidence.damaged:
                names.introduce(weight.variable for weight in update.weights)
                facts = Facts(lambda: evidence, damaged=evidence.damaged)  # noqa: B023
                if finding := judge(facts):
                    with state.setting(shown=update.step or state.here.shown):
                        self.report(finding, evidence.step, update.before)
        return read
