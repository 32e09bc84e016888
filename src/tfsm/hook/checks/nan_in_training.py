"""A NaN or an Inf reaches the loss or a weight.

The loss is looked at in each step. The weights are read only now and then, and the step that
damaged them is then found by going back.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

import numpy as np

from ..findings.finding import Finding
from ..history.step_log import SavedStep
from ..history.writer import KEPT_RECORDS
from ..model import places, values
from ..model.budget import Budget
from ..model.curves import Series
from ..model.run import Run, RunEnded
from ..model.threads import here
from ..protocol import diagnostics
from ..protocol.console import say
from ..rerun import names, rerun
from ..rerun.effects import Unrepeatable
from ..rerun.op_log import OpLog
from ..sources.session_step import SessionStep
from ..sources.step import Step, Training, current
from . import causes, divergence
from .check import Check, Results
from .evidence import bad_input, nan_origin
from .evidence.failed_step import is_worth_going_back
from .evidence.progress import Progress

HANDLED_INFS = 20  # in a row, as in a line search that backs off
MOST_FAILURES = 3  # of one training
HOPELESS_STEPS = 500  # with a NaN, after which --check ends the script


@dataclass
class _Case:
    step: Step
    saved: SavedStep | None
    kind: str  # of the loss's flaw, if it has one
    damaged: values.Pairs = field(default_factory=list)
    stack: list[places.Place] = field(default_factory=list)

    @property
    def damage(self) -> str:
        return f"{self.kind} reached the loss" if self.kind else nan_origin.name(*self.damaged[0])


class _State:
    """Of one training."""

    def __init__(self) -> None:
        self.infinite: list[_Case] = []  # steps in a row whose Inf the script may yet handle
        self.has_handled = False
        self.failures = self.hopeless_steps = 0
        self.budget = Budget(0.01)  # to see whether it has recovered


class NanInTraining(Check):
    rule, needs_all_rules = "nan", False

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        # By thread: steps with a flawed gradient, which the script may or may not apply.
        self._awaited: dict[int, list[_Case]] = {}
        self._unexplained: deque[tuple[Finding, _Case]] = deque(maxlen=KEPT_RECORDS)

    def on_step(self, step: Step) -> Results:
        assert step.training and step.reading
        training, kind, state = step.training, step.reading.flaw, step.training.stash.of(_State)
        if training.has_failed:
            return self._after_failure(training, state, kind)
        if state.infinite and not kind:
            first = state.infinite[0].step.number
            self.run.remarks += [f"An Inf in the loss of step {first} did no harm."] * (
                not state.has_handled
            )
            state.infinite, state.has_handled = [], True
        if kind:
            yield from self.before_step()  # an earlier tape of this step may be to blame
            yield from self._on_flawed_loss(_Case(step, step.save(), kind), training, state)
        if not training.has_failed and (kind or _gives_flawed_gradient(step, training)):
            case = _Case(step, step.save(), kind, stack=self._stack())
            self._awaited.setdefault(threading.get_ident(), []).append(case)

    def before_step(self) -> Results:
        for case in self._awaited.pop(threading.get_ident(), ()) if self._awaited else ():
            training = case.step.training
            if training and not training.has_failed and (damaged := _damaged(training)):
                yield from self._fail(replace(case, damaged=damaged), training)

    def on_review(self, training: Training) -> Results:
        step = training.latest
        if step and not training.has_failed and (damaged := _damaged(training)):
            yield from self._fail(_Case(step, step.save(), "", damaged), training)

    def on_training_end(self, training: Training) -> Results:
        state = training.stash.of(_State)
        if state.infinite and not (state.has_handled or training.has_failed):
            yield from self._fail(state.infinite[0], training)

    def on_session_step(self, step: Step, details: SessionStep) -> Results:
        assert step.training
        if step.training.has_failed or not self.run.mode.examines:
            return
        case = _Case(step, None, next(filter(None, map(values.flaw, details.losses())), ""))
        case.damaged = details.damaged()
        if case.kind or case.damaged:
            step.training.has_failed = True
            log = details.examine()
            finding = bad_input.follow(
                self.run, nan_origin.in_training(log, case.damage), log.batch
            )
            yield replace(finding, step=step)

    def on_exit(self) -> Results:
        while self._unexplained:
            provisional, case = self._unexplained.popleft()
            for finding in self._explain(case):
                finding.replaces, finding.saved = provisional, None
                if finding.cause == nan_origin.NOT_REPRODUCED:
                    finding.cause = "A replay may name the line inside that call."
                yield finding

    def _on_flawed_loss(self, case: _Case, training: Training, state: _State) -> Results:
        if training.has_failed:
            return
        case.damaged, case.stack = _damaged(training), self._stack()
        # In fit() the script has no say, and a gate was asked to end at the first.
        may_be_handled = not (case.damaged or here.phase or self.rule in self.run.mode.fatal)
        if case.kind == "Inf" and may_be_handled:
            state.infinite.append(state.infinite[0] if state.infinite else case)
            if len(state.infinite) <= HANDLED_INFS:
                return
            case = state.infinite[0]
        yield from self._fail(case, training)

    def _fail(self, case: _Case, training: Training) -> Results:
        state, progress = training.stash.of(_State), Progress.of(training)
        training.has_failed, state.infinite, state.hopeless_steps = True, [], 0
        state.failures += 1
        names.introduce(case.step.variables)
        case.stack = case.stack or self._stack()
        if current.given and current.given.has_flaws:
            yield Finding(
                case.damage, "", case.stack, step=case.step, saved=case.saved, is_symptom=True
            )
        elif self.run.mode.examines or not case.step.call:
            for finding in self._explain(case):
                yield self._or_divergence(finding, progress)
        else:
            finding = Finding(case.damage, "", case.stack, step=case.step, saved=case.saved)
            finding.is_in_batch = bool(nan_origin.flawed_rows(case.step.batch))
            if (chosen := self._or_divergence(finding, progress)) is finding:
                finding.is_provisional = self.rule in self.run.mode.rules
                self._unexplained += [(finding, case)] * finding.is_provisional
            yield chosen
        if self.run.mode.examines and self.rule in self.run.mode.rules:
            say("Training goes on as it would have. The rules pass over this model's NaNs.")

    def _or_divergence(self, finding: Finding, progress: Progress) -> Finding:
        """A NaN may be only the end of one."""
        if finding.is_in_batch or divergence.RULE not in self.run.mode.rules:
            return finding
        if not (cause := divergence.overflow(self.run, progress, finding)):
            return finding
        told = progress.causes & {each.rule for each in self.run.findings}
        if causes.explains(told, cause.rule) and cause.rule not in self.run.mode.fatal:
            return replace(finding, is_symptom=True) if self.run.mode.examines else finding
        return cause

    def _explain(self, case: _Case) -> Iterator[Finding]:
        """With the variables as they were before the step, for as long as it waits."""
        step, saved, log = case.step, case.saved, case.step.op_log
        with ExitStack() as stack:
            try:
                if step.call:
                    saved = self._first_to_damage(case)
                    stack.enter_context(step.rewound(saved))
                    step = step.as_of(saved)
                    assert step.call
                    log = rerun.rerun(step.call, OpLog(step.batch), strict=False)
                    step = case.step.as_of(saved, log)
                else:
                    stack.enter_context(
                        step.rewound_if_possible(saved, bool(saved and not saved.earlier))
                    )
                finding = self._in_log(case, log or OpLog(step.batch, has_ops=False))
            except Unrepeatable as why:
                finding = Finding(case.damage, f"The step cannot be replayed: {why}.", [])
                step = step.as_of(None)
                step.unknown = "the step cannot be replayed"
            finding.step, finding.saved = step, saved
            finding.has_origin = bool(finding.stack)
            finding.stack = finding.stack or case.stack
            yield finding

    def _in_log(self, case: _Case, log: OpLog) -> Finding:
        damaged = {id(variable) for _, variable in case.damaged}
        is_applied_in_graph = (
            case.step.call and case.step.training and case.step.training.moves_weights
        )
        again = [pair for pair in log.damaged if id(pair[1]) in damaged]
        log.damaged = again if is_applied_in_graph else case.damaged
        finding = nan_origin.in_training(log, case.damage)
        if finding.is_in_batch:
            finding.stack = case.stack
        return bad_input.follow(self.run, finding, log.batch)

    def _first_to_damage(self, case: _Case) -> SavedStep | None:
        saved, training = case.saved, case.step.training
        if saved and not is_worth_going_back(self.run, saved):
            return saved.at_snapshot()  # most NaNs come with the batch, whatever the weights
        if saved and training and case.damaged and training.moves_weights:
            hurt = {id(variable) for _, variable in case.damaged}
            things = [each for each in training.written if id(each.variable) in hurt]
            with diagnostics.swallowed("find the step that damaged a weight", Unrepeatable):
                return saved.first_after_which(lambda: bool(rerun.damaged(things)))
        return saved

    def _after_failure(self, training: Training, state: _State, kind: str) -> None:
        """The script may put the weights back, as after a search for the rate."""
        state.hopeless_steps += bool(kind)
        is_told = any(finding.rule in ("nan", divergence.RULE) for finding in self.run.findings)
        if state.hopeless_steps == HOPELESS_STEPS and self.run.job.check and is_told:
            say(f"The loss has been {kind} for {HOPELESS_STEPS} steps, so --check ends the script.")
            raise RunEnded
        if not kind and state.failures < MOST_FAILURES and state.budget.allows():
            with state.budget.spending():
                training.has_failed = bool(_damaged(training))
            if not training.has_failed:
                Progress.of(training).start_from(Series({}))

    def _stack(self) -> list[places.Place]:
        return places.current() if self.run.mode.reruns else places.lines()


def _gives_flawed_gradient(step: Step, training: Training) -> bool:
    """That is no harm yet: loss scaling makes them, and skips the update."""
    if not step.call:
        return step.has_flawed_gradient
    return not training.moves_weights and values.any_flaw(values.leaves(step.result))


def _damaged(training: Training) -> values.Pairs:
    """Not a variable that had as many Infs from the start, as a bound or a running minimum has."""
    things = training.written if training.moves_weights else [*training.weights, *training.written]
    found = rerun.damaged(things)
    keys = {id(each.variable): each.key for each in things} if found else {}
    segments = training.log.segments if training.log and found else []

    def is_old(value: object, variable: object) -> bool:
        key, now = keys[id(variable)], values.floats(value)
        kept = (each.snapshot for each in segments if each.snapshot and key in each.snapshot)
        first = next((values.floats(snapshot.value(key)) for snapshot in kept), np.empty(0))
        return not np.isnan(now).any() and np.isinf(now).sum() <= np.isinf(first).sum()

    return [pair for pair in found if not is_old(*pair)]
