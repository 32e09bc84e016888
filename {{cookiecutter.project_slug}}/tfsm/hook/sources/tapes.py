"""Steps from GradientTape blocks. An eager one cannot run again, so its ops are recorded."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from types import FrameType
from typing import Any

import numpy as np
import tensorflow as tf

from ..adapters import patches, pausing, tf_private
from ..checks.facts import Facts
from ..data import feeds
from ..debugger import places, values
from ..protocol import state
from ..protocol.state import here
from ..rerun import snapshot
from ..rerun.evidence import Evidence, Taken
from ..rerun.recorder import CHEAP
from ..rerun.rerun import Glance
from ..rerun.snapshot import Snapshot
from ..tracing import traces
from . import guard, inputs, loops, scaling, taps
from .counting import Clock, Step
from .errors import Failure
from .training import Training
from .watch import Watch

TRAINED_IN_TURN = 4  # sets of weights that are remembered, as for a GAN


class _Block(threading.local):
    """This thread's latest outermost `with` of an eager loop."""

    def __init__(self) -> None:
        self.open: list[Any] = []  # tapes, outermost first
        self.usable: list[int] = []  # the ids of those that can still give a gradient
        self.step: Step | None = None
        self.has_trained = self.is_saved = False
        self.evidence: Evidence | None = None
        self.recording = ExitStack()
        self.read: Snapshot | None = None  # weights that have not been written since
        self.raised: BaseException | None = None  # inside it
        self.earlier: dict[str, Any] = {}  # the inputs of the take before
        self.feed: tuple[Any, ...] = ()  # what was being read then


class Tapes:
    def __init__(
        self, clock: Clock, updates: guard.Updates, watch: Watch, takes: inputs.Takes
    ) -> None:
        self._clock, self._updates, self._block = clock, updates, _Block()
        self._watch, self._takes = watch, takes
        self._before: Callable[[], None] | None = None
        self._trainings: dict[tuple[int, ...], Training] = {}  # the latest is last

    def install(self, before: Callable[[], None] | None) -> None:
        """`before` may change the locals that a block is about to read."""
        self._before = before
        for name, wrapper in {"__enter__": self._enter, "__exit__": self._exit}.items():
            patches.wrap(tf.GradientTape, name, functools.partial(pausing.call_untraced, wrapper))
        patches.wrap(tf.GradientTape, "gradient", self._gradient)

    def _enter(self, original: Any, tape: Any) -> Any:
        block = self._block
        is_free = not (here.muted or here.eager or here.in_pipeline) and tf.executing_eagerly()
        if is_free and (block.open or not here.in_step) and state.job.needs_steps:
            frames = places.outward(sys._getframe())
            caller = next(frame for frame in frames if not state.is_ours(frame.f_code.co_filename))
            if not traces.is_machinery(caller.f_code.co_filename):
                if not block.open:
                    with guard.failsafe:
                        self._begin(caller)
                block.open.append(tape)
                block.usable.append(id(tape))
        return original(tape)

    def _begin(self, caller: FrameType) -> None:
        if self._before:
            self._before()
        block, position = self._block, loops.position(caller)
        if self._clock.number_at(position) > self._clock.counted:
            block.read = self._updates.check()
            self._takes.flight.end_step()
        known = block.step.variables if block.step else []
        take = None if here.turn and here.phase != "fit" else self._takes.of_tape(caller)
        if (batch := here.batch) is None:
            batch = take.inputs if take and state.is_for_the_record else _arrays(caller)
        block.earlier = block.step.take.inputs if block.step and block.step.take else {}
        block.step, block.usable = Step(batch, position=position, take=take), []
        block.has_trained = block.is_saved = False
        self._clock.begin(block.step)
        block.step.variables = block.step.variables or known  # until its gradient shows them
        self.record(batch)
        block.step.evidence = block.evidence
        here.in_step = True

    @property
    def evidence(self) -> Evidence | None:
        return self._block.evidence

    def failure(self, error: BaseException) -> Failure | None:
        """If the error came from the loop that trains."""
        step = self._block.step
        if not step or not (self._block.raised is error or loops.follows(step.position, error)):
            return None
        rows = next((training.rows for training in reversed(self._trainings.values())), 0)
        return Failure(
            error, step, None, rows if self._block.raised is error else 0, *self._block.feed
        )

    def record(self, batch: Any) -> None:
        block = self._block
        is_shown = state.job.debugger  # for tfsm.layers
        has_ops = state.guarding and not state.job.only_records
        block.evidence = Evidence(batch) if has_ops else Glance(batch) if is_shown else None
        if block.evidence:
            block.recording.enter_context(block.evidence.recording())

    def on_write(self, handle: Any) -> None:
        if (read := self._block.read) and id(handle) in read:
            self._block.read = None

    def pause(self) -> None:
        self._block.recording.close()

    def resumed(self) -> AbstractContextManager[None]:
        """For the gradient, which is usually taken after the block."""
        evidence = None if here.evidence else self._block.evidence
        return evidence.recording() if evidence else nullcontext()

    def _exit(self, original: Any, tape: Any, *details: Any) -> Any:
        block = self._block
        if tape in block.open:
            block.open.remove(tape)
            if details[1]:
                block.raised, block.feed = details[1], (here.given, feeds.current())
                if (step := block.step) and (take := step.take) and not block.open:
                    with guard.failsafe:
                        take.flight.confirm(take, step.number, 0, [], [], None)
            if not block.open:
                here.in_step = False
                self.pause()
                self._clock.end()
        return original(tape, *details)

    def _gradient(
        self, original: Any, tape: Any, target: Any, sources: Any, *rest: Any, **named: Any
    ) -> Any:
        watched = [values.unwrap(source) for source in tf.nest.flatten(sources)]
        trains = any(isinstance(source, tf.Variable) for source in watched)
        if here.trace:
            here.trace.gradients += trains
            if trains and isinstance(target, tf.Tensor) and not tf.executing_eagerly():
                taps.put("loss", scaling.undone(target))
        block = self._block
        in_loop = id(tape) in block.usable and not here.muted and tf.executing_eagerly()
        if in_loop and not tf_private.is_persistent(tape):
            block.usable.remove(id(tape))
        if in_loop and not (trains or block.open or block.has_trained):
            self._clock.dismiss()
        if not (trains and tf.executing_eagerly()):
            return original(tape, target, sources, *rest, **named)

        with self.resumed() if in_loop else nullcontext():
            evidence = here.evidence
            with state.setting(
                evidence=evidence if evidence and evidence.has_gradient_ops else None
            ):
                gradients = original(tape, target, sources, *rest, **named)
            asked = zip(tf.nest.flatten(gradients), watched)
            every = [pair for pair in asked if isinstance(pair[1], tf.Variable)]
            pairs = [pair for pair in every if pair[0] is not None]
            scaling.pass_on(target, (gradient for gradient, _ in pairs))
            if evidence:
                targets, seen = tf.nest.flatten(target), list(tape.watched_variables())
                evidence.add_taken(Taken(targets, every, seen, places.current()))
        step = block.step if in_loop else here.shown if here.eager and not here.muted else None
        if step:
            step.loss, step.gradients = target, [*step.gradients, *pairs]
            step.differentiated += 1
        if step and in_loop:
            step.variables = list({id(v): v for _, v in step.gradients}.values())
            if not block.has_trained:
                block.has_trained = True
                self._clock.confirm(step)
            with state.setting(evidence=None, shown=step), guard.failsafe:
                pausing.call_untraced(self._watch_step, step, [variable for _, variable in every])
                self._check_step(step, tf.nest.flatten(target), pairs)
        return gradients

    def _watch_step(self, step: Step, variables: list[Any]) -> None:
        key = tuple(map(id, variables))  # a training holds its variables, so the ids stay theirs
        training = self._trainings.pop(key, None) or self._watch.training_of(
            snapshot.resources(variables)
        )
        self._trainings[key] = training
        if len(self._trainings) > TRAINED_IN_TURN:
            del self._trainings[next(iter(self._trainings))]
        if take := step.take:
            size = inputs.size_of(take.inputs, self._block.earlier)
            take.flight.confirm(take, step.number, size, training.weights, [], None, training)
        training.rows = training.rows or values.rows(step.batch)
        loss = scaling.as_number(step.loss)
        so_far = taps.eager.reading
        reading = taps.Reading(loss, so_far.rate, so_far.scale, so_far.optimizer)
        so_far.scale = None
        if not training.age:  # the rate so far is another training's
            reading.rate = None
        self._watch.note(training, step, reading)
        self._watch.before_update(training, step)

    def _check_step(self, step: Step, losses: list[Any], gradients: values.Pairs) -> None:
        is_recorded = state.guarding and state.job.record
        is_flawed = is_recorded and values.any_flaw([*losses, *[pair[0] for pair in gradients]])
        if step.take and not is_flawed:
            step.take.flight.pass_over(step.take)
        if state.job.only_records:  # it has no ops to show, and no use for a sound step
            if not is_flawed:
                return
            losses = [loss for loss in losses if not scaling.has_overflowed(loss)]
            self._block.evidence = evidence = Evidence(step.batch)
            evidence.add_gradients(losses, gradients)
        self.check(losses, gradients)

    def check(self, losses: list[Any], gradients: values.Pairs) -> None:
        block = self._block
        read, block.read = block.read, None
        if not (state.guarding and (evidence := block.evidence)):
            return
        with state.setting(evidence=None):
            evidence.step, evidence.outputs = state.step_number, losses
            if has_flawed_loss := any(map(values.flaw, losses)):
                self._updates.check(forget=False)  # an earlier tape of this step may be to blame
                if finding := guard.judge(Facts(lambda: evidence, outputs=losses)):
                    self._updates.report(finding, evidence.step, None)
            weights = snapshot.resources(variable for _, variable in gradients)
            # A flawed gradient is no harm yet: loss scaling makes them, and skips the update.
            block.is_saved |= (
                has_flawed_loss
                or snapshot.size_of(weights) <= CHEAP
                or any(values.flaw(gradient) for gradient, _ in gradients)
            )
            if block.is_saved:
                (before := read or Snapshot()).add(weights)
                self._updates.expect(evidence, weights, before, block.step)
                return
            dense = (v for gradient, v in gradients if not isinstance(gradient, tf.IndexedSlices))
            self._updates.expect(evidence, snapshot.resources(dense), Snapshot(), block.step)
            if not (block.usable or self._watch.is_waiting):
                evidence.forget_ops()


def _arrays(frame: FrameType) -> dict[str, Any]:
    """An eager loop's batch is among the locals that the tape's block reads."""
    names = frame.f_locals
    arrays = {name: v for name, v in names.items() if _holds_arrays(v)}
    read = loops.read_in_block(frame)
    return {name: v for name, v in arrays.items() if name in (read or ())} or arrays


def _holds_arrays(value: Any) -> bool:
    """A tuple of them too, such as `*batch`."""
    parts = value if type(value) is tuple and value else [value]
    return all(isinstance(part, (tf.Tensor, np.ndarray)) for part in parts)
