"""Steps from graphs. Every call of one comes here, to be recorded, stopped in and checked."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import tensorflow as tf

from ..debugger import failures, missed, values
from ..protocol import diagnostics, state
from ..protocol.console import say
from ..protocol.state import here
from ..rerun import rerun, roles, safety
from ..rerun.recorder import Entry, Journal, Recorder
from ..rerun.rerun import Aside
from ..rerun.safety import Unrepeatable
from ..rerun.snapshot import Resource, Snapshot
from ..rerun.visit import Visit
from ..tracing import functions
from ..tracing.functions import Call
from . import guard, loops, scaling, taps
from .counting import Clock, Step
from .errors import Failure
from .graph_checks import Checks
from .guard import Updates
from .inference import Inference
from .inputs import Takes
from .watch import Watch

NO_STEP = "this call of a tf.function trains nothing"
UNLIKE_THE_GRAPH = "an eager run of the step gives other values than its graph"


class Graphs:
    def __init__(self, clock: Clock, updates: Updates, watch: Watch, takes: Takes) -> None:
        self._clock, self._updates, self._recorder = clock, updates, Recorder()
        self._watch, self._takes = watch, takes
        self.checks, self.inference = Checks(updates), Inference(self._watch)
        self.failure: Failure | None = None
        # Of each function's first batch.
        self._rows: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()

    def run(self, call: Call) -> Any:
        if not state.job.needs_steps:  # the recorder has stepped aside
            return call.run_graph()
        used, written = safety.variables(call)
        is_free = not (here.muted or here.eager)
        # A graph that sets trainable weights is a step too, however it came by the update.
        trains = call.trace.trains or any(resource.is_weight for resource in written)
        step = None
        if is_free and not call.trace.has_run:
            self._note_first_run(call, used, written, trains)
        try:
            if is_free and trains and not here.in_step:
                step = self._begin(call, used)
                return self._run_step(step, call, used, written)
            for resource in written:
                self.on_write(resource.handle)
            if is_free and self._wants_eager(call, max(state.step_number, 1)):
                result = self._run_other(call, used, written)
            else:
                result = call.run_graph()
            if is_free and used:
                self.inference.after(call, _batch(call), result, written)
            return result
        except tf.errors.OpError as error:
            if is_free and not isinstance(error, tf.errors.OutOfRangeError):
                self._note_failure(error, call, step)
            raise

    def on_write(self, handle: Any) -> None:
        """Ahead of any write to a variable, other than by a step's graph."""
        taps.on_write(handle)
        if here.stopped:
            Snapshot.note_edit(id(handle))
        if here.aside:
            here.aside.on_write(handle)
        else:
            self._recorder.on_write(id(handle))
            roles.note_write(handle)
            if not here.muted:
                self._takes.flight.on_write(handle)

    def forget_steps(self) -> None:
        self._recorder.forget()

    def tracing_failed(self, call: Call) -> None:
        """A breakpoint above the line that failed can still stop."""
        if not here.eager and (error := sys.exc_info()[1]):
            self._note_failure(error, call, None)
        if not here.eager and call.trace.breakpoint():
            with state.setting(shown=_shown(call, [], "its tracing has failed")):
                Visit(Aside(call.trace, None)).run(call.run_eagerly)

    def fail_again(self, error: BaseException) -> BaseException | None:
        """Give a graph's error as raised in the user's code. The variables stay as they are."""
        if not (self.failure and self.failure.is_behind(error)):
            return None
        failure, call, step = self.failure.error, self.failure.call, self.failure.step
        if not (call and isinstance(failure, tf.errors.OpError)):
            return None
        with ExitStack() as stack:
            try:
                if step.entry:
                    stack.enter_context(step.entry.rewound())
                origin = rerun.fail_again(call)
            except Unrepeatable as why:
                say(f"The call that failed cannot be replayed to find its line: {why}.")
                return None
        if origin and isinstance(failures.unwrapped(origin), tf.errors.OpError):
            return origin if failures.user_stack(origin) else None
        diagnostics.note("Could not follow an error back to the user's code", origin or failure)
        return None

    def _note_first_run(
        self, call: Call, used: list[Resource], written: list[Resource], trains: bool
    ) -> None:
        call.trace.has_run = True
        if call.function:
            self._rows.setdefault(call.function, values.rows(_batch(call)))
        if trains:
            weights = [resource for resource in used if resource.is_weight]
            moved = [resource for resource in written if resource.is_weight]
            call.trace.training = self._watch.training_of(weights, call.function, moved)
        for resource in written:
            roles.touch(resource.handle)

    def _note_failure(self, error: BaseException, call: Call, step: Step | None) -> None:
        if not step:
            number = state.step_number + (here.phase == "fit" or call.trace.trains)
            step = Step(_batch(call), number=number, unknown="the call has failed")
            self._take_untraced(step, call)
        rows = self._rows.get(call.function, 0) if call.function else 0
        self.failure = Failure(error, step, call, rows)

    def _take_untraced(self, step: Step, call: Call) -> None:
        """A call that fails before its gradient is a step if its line is known to train."""
        if call.graph is None and not here.in_step and (take := self._takes.of_call(call)):
            flight, position = take.flight, loops.position(sys._getframe())
            if here.phase == "fit" or flight.stage_at(take.site) or position.trains:
                step.take, step.number = take, self._clock.number_at(position)
                take.undo = Snapshot()  # it has written nothing
                flight.confirm(take, step.number, 0, [], [], None)

    def _begin(self, call: Call, used: list[Resource]) -> Step:
        position = loops.position(sys._getframe())
        if self._clock.number_at(position) > self._clock.counted:
            self._updates.check()
        step = Step(_batch(call), call, _weights(used), position=position)
        self._clock.begin(step)
        self._clock.confirm(step)
        return step

    def _run_step(
        self, step: Step, call: Call, used: list[Resource], written: list[Resource]
    ) -> Any:
        training, recorder, is_eager = call.trace.training, self._recorder, False
        with guard.failsafe:
            step.take = self._takes.of_call(call)
            if training:
                self._watch.before_update(training, step)
            is_eager, journal = self._wants_eager(call, step.number), recorder.journal
            if is_eager or not journal or recorder.is_due(call, written):
                self.checks.catch_up(journal)
                journal = None
            if not is_eager:
                self._record(step, call, journal or recorder.begin(), used, written)
        try:
            with state.setting(in_step=True, shown=step):
                if is_eager:
                    result = self._run_step_eagerly(step, call, used, written)
                else:
                    result = call.run_graph()
                if entry := step.entry:
                    with guard.failsafe:
                        entry.finish(result)
                        if training:
                            was_eager = bool(is_eager and entry.journal.closed)
                            self._watch.note(training, step, _reading(step, entry, was_eager))
                        self.checks.after(entry, result)
            return result
        finally:
            self._clock.end()

    def _record(
        self,
        step: Step,
        call: Call,
        journal: Journal,
        used: list[Resource],
        written: list[Resource],
    ) -> None:
        is_new = journal.last_used is None
        step.entry = entry = self._recorder.record(journal, call, step.number, step.batch)
        if take := step.take:
            entry.take = take
            if not take.stage and take.undo is None:
                take.entry = weakref.ref(entry)
            base = journal.base if is_new and not journal.lost else None
            owner = call.trace.training
            take.flight.confirm(take, step.number, entry.size, used, written, base, owner)

    def _run_step_eagerly(
        self, step: Step, call: Call, used: list[Resource], written: list[Resource]
    ) -> Any:
        def record(before: Snapshot) -> None:
            self._record(step, call, self._recorder.begin(before), used, written)

        if functions.always_eager():
            record(Snapshot(written))
            return self._taken_eagerly(call.run_eagerly)
        visit = Visit(aside := Aside(call.trace, call.graph, written))
        step.aside = aside
        try:
            visit.run(call.run_eagerly)
        finally:
            step.aside = None
        record(aside.before)
        if visit.is_kept:
            return self._taken_eagerly(visit.kept_result)
        result = call.run_graph()
        visit.conclude(result)
        for resource in aside.edited:
            self._recorder.on_write(resource.key)
        if not visit.is_true:
            step.loss, step.gradients, step.unknown = None, [], UNLIKE_THE_GRAPH
        return result

    def _taken_eagerly(self, run: Callable[[], Any]) -> Any:
        if journal := self._recorder.journal:
            journal.close("the step before it ran eagerly")
        return run()

    def _run_other(self, call: Call, used: list[Resource], written: list[Resource]) -> Any:
        shown = here.shown if here.in_step else _shown(call, _weights(used), NO_STEP)
        with state.setting(shown=shown):
            if functions.always_eager():
                return call.run_eagerly()
            visit = Visit(Aside(call.trace, call.graph, written))
            with state.setting(evidence=None):
                visit.run(call.run_eagerly)
        if visit.is_kept:
            return visit.kept_result()
        result = call.run_graph()
        visit.conclude(result)
        return result

    @staticmethod
    def _wants_eager(call: Call, step: int) -> bool:
        if not functions.wants_eager(call.graph, step):
            return False
        if call.function is None and (place := call.trace.breakpoint()):
            why = " when the script calls a concrete function. Call the tf.function itself."
            missed.explain(place, why)
        return call.can_run_eagerly


def _batch(call: Call) -> Any:
    if here.batch is not None:
        return here.batch
    if safety.effects(call.trace, call.graph).lasts.startswith(safety.PULLS):
        return values.Unknown("the step pulls it from an iterator")
    return call.batch if call.function else call.inputs


def _reading(step: Step, entry: Entry, was_eager: bool) -> taps.Reading:
    if was_eager:
        return replace(taps.eager.reading, loss=scaling.as_number(step.loss))
    reading = taps.read(entry.call.trace.taps, entry.journal.written)
    if reading.loss is None and any(tap.handle is None for tap in entry.call.trace.taps):
        scalars = (output for output in entry.outputs if not output.ndim)  # for want of a tap
        reading.loss = next((float(v) for v in scalars if v.dtype.is_floating), None)
    return reading


def _weights(used: list[Resource]) -> list[Any]:
    return [resource.variable for resource in used if resource.is_weight]


def _shown(call: Call, weights: list[Any], why: str) -> Step:
    why = here.shown.unknown if here.shown and here.shown.unknown else why
    return Step(_batch(call), None, weights, number=state.step_number, unknown=why)
