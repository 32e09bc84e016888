"""Decide which steps to look at, and put them to the rules on learning.

A look runs a step eagerly, which costs about ten of its graph's. So it takes the first step, a few
more while something is suspected, and any at which the losses raise an alarm.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from contextlib import nullcontext

from ..checks import (
    causes,
    divergence,
    no_gradient,
    rate_too_high,
    skipped_updates,
    validation_skew,
)
from ..checks.facts import Finding
from ..checks.look import Look
from ..debugger import places, stops, values
from ..protocol import diagnostics, state
from ..protocol.console import say
from ..protocol.state import here
from ..rerun import rerun, roles
from ..rerun.evidence import Evidence
from ..rerun.recorder import Budget
from ..rerun.snapshot import Resource, Snapshot
from . import guard, ledger, looks, taps
from .counting import Step
from .looks import Looks
from .takeoff import Pin
from .training import Training

LOOKS = (2, 5, 20, 100)  # the ages at which a suspicion is tried again
MEASURED_MOVES = 5
STALLING = 10  # skipped updates in a row, which may yet prove to be the cause


class Watch:
    def __init__(self) -> None:
        self._by_weights: weakref.WeakValueDictionary[object, Training] = (
            weakref.WeakValueDictionary()
        )
        self._awaited: set[Training] = set()  # may have something to report when training ends
        self._latest: weakref.ref[Training] | None = None
        # The handles of the weights that have had a gradient, by their key.
        self._learning: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()
        self.looks = Looks()
        self._takeoffs = Budget(share=looks.TIME_SHARE)
        self._has_stopped = False

    @property
    def trainings(self) -> list[Training]:
        return list(self._by_weights.values())

    @property
    def is_waiting(self) -> bool:
        """It may want another look at the latest step, should training end there."""
        return bool(self._awaited)

    def training_of(
        self, weights: list[Resource], owner: object = None, moved: Sequence[Resource] = ()
    ) -> Training:
        """It lives as long as the caller keeps it. `owner` tells apart graphs with one set."""
        key = id(owner), frozenset(weight.key for weight in weights)
        if not (training := self._by_weights.get(key)):
            training = self._by_weights[key] = Training(weights, moved or weights)
        return training

    def before_update(self, training: Training, step: Step) -> None:
        """Ahead of a graph, or at an eager loop's gradient."""
        training.age += 1
        training.latest = step
        if (earlier := self._latest and self._latest()) is not training:
            if earlier and training.age > 1:
                earlier.course.is_contested = training.course.is_contested = True
            self._latest = weakref.ref(training)
        if state.guarding and not self._can_pass(training):
            with (
                state.setting(in_step=True, shown=step),
                diagnostics.swallowed("apply the rules", Exception),
            ):
                self._apply_rules(training, step)
        if state.job.stop_at_step:
            self.stop_if_asked(step)

    def stop_if_asked(self, step: Step) -> None:
        if step.number == state.job.stop_at_step and not self._has_stopped:
            self._has_stopped = True
            say(f"Stopped in step {step.number}. See tfsm.layers, tfsm.batch and tfsm.history.")
            with state.setting(shown=step, in_step=True):
                stops.stop_at(places.current())

    def note(self, training: Training, step: Step, reading: taps.Reading) -> None:
        """Once the step's loss is known."""
        course = training.course
        if reading.rate is not None:
            training.optimizer = reading.optimizer
            if step.call:  # an eager loop's is still that of the step before
                state.history.put("learning_rate", step.number, reading.rate)
        if reading.scale is not None:
            course.add_scale(reading.scale)
        if reading.loss is None:
            return
        state.history.put("loss", step.number, reading.loss)
        if not state.guarding:
            return
        course.add(step.number, reading.loss, reading.rate)
        if not course.takeoff:
            training.pin = None
        elif course.takeoff.step == step.number:
            if self._takeoffs.allows(on_credit=3):  # a noisy loss takes off all the time
                with self._takeoffs.spending():
                    training.note_takeoff()
            training.pin = Pin.at(step)
        is_young = course.count < rate_too_high.PATIENCE and any(m > 1 for m, _ in course.moves)
        if training.suspects or course.takeoff or course.relapse or is_young:
            self._awaited.add(training)
        else:
            self._awaited.discard(training)

    def conclude(self) -> None:
        """At the end of fit() or of the script."""
        while self._awaited:
            training = self._awaited.pop()
            if state.guarding and (step := training.latest):
                with diagnostics.swallowed("apply the rules", Exception):
                    alarms = self._alarms(training, is_last=True)
                    if alarms or training.suspects:
                        with looks.as_before(step):
                            self._judge(training, step, alarms, is_last=True)

    def on_nan(self, finding: Finding, step: int, before: Snapshot | None) -> None:
        """A NaN in training may be only the end of a divergence."""
        training, cause = self._latest and self._latest(), None
        if training and state.guarding and finding.bad_input is None:
            with before.restored() if before else nullcontext():
                cause = divergence.overflow(training.course, step, finding.damage)
        if not (training and cause and state.job.applies(cause.rule)):
            return guard.report(finding, step, before)
        state.end_guard()
        told = training.causes & {each.rule for each in state.findings}
        if causes.explains(told, cause.rule) and not state.job.fails_at(cause.rule):
            command = ledger.record(ledger.describe(finding, step))
            follows = f"{finding.damage} at step {step}, which follows from the finding above."
            say(f"{follows} {command}".strip())
            return guard.conclude(True)
        with before.restored() if before else nullcontext():
            latest = here.shown or training.latest or Step(None, number=step)
            pin = training.pin or Pin(latest, nullcontext, places.current())
            pin.report(cause, self.looks)
        return guard.conclude(True)

    def _can_pass(self, training: Training) -> bool:
        """The quick answer for nearly every step of a long run."""
        course = training.course
        if training.age <= LOOKS[-1] or training.given() is not here.given:
            return False
        is_calm = not (course.takeoff or course.relapse or course.skipped)
        is_young = course.count <= rate_too_high.PATIENCE
        is_due = state.job.all_rules and (is_young or self.looks.has_time(training.age))
        return is_calm and not is_due

    def _apply_rules(self, training: Training, step: Step) -> None:
        training.note_data()
        age, course, has_looks = training.age, training.course, state.job.all_rules
        alarms = self._alarms(training, is_last=False)
        if has_looks and (1 < age <= MEASURED_MOVES or rate_too_high.needs_move(course)):
            training.measure_move()
        if alarms or _may_stall(training) or (has_looks and _is_due(training)):
            self._judge(training, step, alarms, is_last=False)
        elif has_looks and self.looks.has_time(age):
            looks.release(step, self.looks.take(step, with_ops=False))

    def _alarms(self, training: Training, is_last: bool) -> list[Finding]:
        course = training.course
        found = [divergence.find(course, is_last)]
        found += [rate_too_high.find(course, is_last)] if state.job.all_rules else []
        return [f for f in found if f and not causes.explains(training.causes, f.rule)]

    def _judge(self, training: Training, step: Step, alarms: list[Finding], is_last: bool) -> None:
        evidence = self.looks.take(step) if state.job.all_rules else None
        found = alarms + self._find(training, evidence)
        if _may_stall(training):
            whole = rerun.replay(step.call, step.batch) if step.call else step.evidence
            found += filter(None, [skipped_updates.find(training.course, whole)] if whole else [])
        found = [finding for finding in found if _counts(training, finding)]
        for finding in causes.sort_out(found):
            is_stalling = finding.patience > 1 and training.course.skipped >= STALLING
            if is_stalling or training.age < (finding.least if is_last else finding.patience):
                continue
            training.causes.add(finding.rule)
            if finding.rule == "divergence" and training.pin:
                training.pin.report(finding, self.looks)
                continue
            if finding.rule == rate_too_high.RULE:
                finding.stack = training.line_of_rate()
            with state.setting(shown=looks.shown(step, evidence), in_step=True):
                ledger.report(finding, step.number)
        training.suspects = {f.key for f in found if not causes.explains(training.causes, f.rule)}
        looks.release(step, evidence)

    def _find(self, training: Training, evidence: Evidence | None) -> list[Finding]:
        if not (evidence and evidence.taken) or any(map(values.flaw, evidence.losses)):
            return []
        self._learning.update({r.key: r.handle for r in no_gradient.alive(evidence.gradients)})
        unmoved = training.unmoved() if training.age >= LOOKS[-2] else set()
        look = Look(evidence, training.fresh.__contains__, self._learning, unmoved)
        training.scales = training.scales or validation_skew.scales(evidence, look.flow)
        found: list[Finding] = []
        for rule in causes.OF_A_LOOK:
            with diagnostics.swallowed(f"apply {rule.__module__}", Exception):
                found += filter(None, [rule(look)])
        return found


def _may_stall(training: Training) -> bool:
    return skipped_updates.is_suspected(training.course) and not state.job.only_records


def _is_due(training: Training) -> bool:
    if training.age == 1 or (training.age in LOOKS and training.suspects):
        return True
    return training.age == LOOKS[-2] and any(map(roles.is_fresh, training.unmoved()))


def _counts(training: Training, finding: Finding) -> bool:
    """One that must hold up to step 20 must have held at each look so far."""
    has_held = training.age == 1 or finding.key in training.suspects
    is_new = not causes.explains(training.causes, finding.rule)
    return is_new and (has_held or finding.patience != LOOKS[-2])
