"""Replay a record: let the script reach its training, then put the recorded steps in its own."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NoReturn

import tensorflow as tf

from ..checks import divergence
from ..debugger import places, stops
from ..history import reader, writer
from ..history.reels import FIT, Site, Stage
from ..protocol import record, state
from ..protocol.console import say, say_once
from ..protocol.state import here
from ..rerun.snapshot import Snapshot
from ..tracing.functions import Call
from . import inputs, looks
from .counting import Clock, Step
from .graphs import Graphs
from .watch import Watch

NEVER = 10**18


class Player:
    def __init__(
        self,
        takes: inputs.Takes,
        clock: Clock,
        watch: Watch,
        graphs: Graphs,
        before_write: Callable[[Any], None],
        settle: Callable[[], None],
    ) -> None:
        """`settle` has the rules judge all that has run."""
        self._flight, self._clock, self._watch, self._graphs = takes.flight, clock, watch, graphs
        self._reader, self._settle = reader.Reader(state.job.replay, before_write), settle
        manifest, self._from_step = self._reader.manifest, state.job.from_step
        self._finding = record.finding(manifest)
        self._failing = manifest["takes"][manifest["failing"]]
        start = record.start(manifest, self._from_step, bool(state.job.edits))
        self._takes = manifest["takes"][start:]
        self._stages: dict[int, Stage] = {}  # that the script has reached, by their number
        # For a stop at the failing step, should it not fail.
        self._scene: tuple[Snapshot, list[places.Place]] | None = None
        self._step: Step | None = None
        # Nothing stops in the script's own steps, and a recorded NaN is not put down to the loss.
        off = [] if self._finding.rule == "divergence" else ["divergence"]
        state.change_job(from_step=NEVER, rules_off=off)

    def in_fit(self, batch: Any, take_step: Callable[[Any], Any]) -> Any:
        """Each fit() takes one step, which makes its variables. The recorded one then goes on."""
        if not self._takes:
            self.end()
        try:
            logs = take_step(batch)
        except Exception:
            if not self._is_recorded_fit():
                raise
            failure = self._graphs.failure
            if failure and failure.call and failure.call.graph is None:
                state.resume(self._from_step)  # a function whose first trace fails is of no use
                raise
        else:
            if not self._is_recorded_fit():
                return logs
        self._resume()
        while self._takes:
            take = self._advance()
            take_step(self._reader.changed(take, None, inputs.BATCH, batch))
        self.end()

    def before_call(self, call: Call) -> None:
        if not here.phase and inputs.can_follow():
            frames = inputs.user_frames()
            if self._feed(inputs.call_site(call, frames), frames, call) and here.batch is not None:
                here.batch = call.batch  # of train_on_batch()

    def before_tape(self) -> None:
        if not here.phase and inputs.can_follow():
            frames = inputs.user_frames()
            self._feed(inputs.tape_site(frames), frames, None)

    def at_script_end(self) -> None:
        has_passed = all(take is not self._failing for take in self._takes)
        if state.has_resumed and has_passed:
            self.end()

    def end(self) -> NoReturn:
        """The recorded steps have run. A finding among them ends the replay by itself."""
        self._note_step()
        self._settle()
        recorded = self._finding
        if recorded.rule == "divergence":  # the record may end before the rule's patience does
            for training in self._watch.trainings:
                finding = divergence.unrecovered(training.course, recorded.step)
                if finding and training.pin:
                    training.pin.report(finding, self._watch.looks)
        if state.job.edits:
            say(f"The failure is gone: step {recorded.step} now runs without it.{self._doubt()}")
            raise state.ReplayEnded(0)
        why = self._doubt() or " It may depend on tf.random, or on Python state outside the loop."
        say(
            f"The failure did not recur at step {recorded.step}, though the code is the same.{why}"
            f" The recorded finding, at {recorded.file}:{recorded.line}:\n  "
            + recorded.message.replace("\n", "\n  ")
        )
        if self._scene and self._step:
            before, stack = self._scene
            shown = looks.shown(self._step, None)
            with before.restored(), state.setting(shown=shown, finding=recorded, in_step=True):
                stops.stop_at(stack)
        raise state.ReplayEnded(0)

    def _doubt(self) -> str:
        here_is = writer.hardware()
        if (there := self._reader.manifest["hardware"]) == here_is:
            return ""
        return f" It was recorded on a {there}, and this {here_is} rounds otherwise."

    def _note_stage(self) -> Stage | None:
        """Of the latest take, if that has trained."""
        stage = self._flight.latest.stage if self._flight.latest else None
        if stage:
            self._stages[stage.number] = stage
        return stage

    def _is_recorded_fit(self) -> bool:
        stage = self._note_stage()
        return bool(stage and stage.number == self._takes[0]["stage"])

    def _feed(self, site: Site, frames: inputs.Frames, call: Call | None) -> bool:
        """Say whether this call or tape has been given a recorded take."""
        self._note_stage()
        stage = self._flight.stage_at(site)
        if not self._takes:
            if stage:
                self.end()
            return False
        if not (self._is_next(stage) or self._can_start_cold(site)):
            if stage and stage.age > 100 and not state.has_resumed:
                say_once("This loop comes before the recorded one, and so it runs to its end.")
            return False
        if not state.has_resumed:
            self._resume()
        self._advance(lambda take: self._inject(take, frames, call))
        return True

    def _inject(self, take: record.Take, frames: inputs.Frames, call: Call | None) -> None:
        stage = self._stages.get(take["stage"])
        inputs.replace(frames, call, functools.partial(self._reader.changed, take, stage))

    def _is_next(self, stage: Stage | None) -> bool:
        """A loop has first taken one step of its own, which has made all its variables."""
        if not stage or stage.number != self._takes[0]["after"]:
            return False
        return state.has_resumed or all(take["stage"] in self._stages for take in self._takes)

    def _can_start_cold(self, site: Site) -> bool:
        """The record begins with a loop's first step, and the loop may have none to spare."""
        take = self._takes[0]
        is_first = not take["age"] and take["stage"] == self._flight.stages
        if state.has_resumed or not is_first or take["label"] != site[0]:
            return False
        return take is self._failing or not self._reader.bind([])

    def _resume(self) -> None:
        first = self._takes[0]
        stages = [self._stages[n] for n in {t["stage"] for t in self._takes} & self._stages.keys()]
        if (why := self._reader.bind(stages)) and stages:
            reader.refuse_model(why)
        if state.job.edits and first["label"] == FIT:
            self._begin_epochs(self._failing["epoch"])
        self._reader.restore(first)
        self._graphs.forget_steps()
        state.resume(self._from_step)
        for name, step, value in self._reader.history():
            if step < first["step"]:
                state.history.put(name, step, value)
        for training in self._watch.trainings:
            training.start_from(state.history.series("loss"))

    def _begin_epochs(self, last: int) -> None:
        """So that an edited schedule sets the rate, and the record does not."""
        assert here.given
        callbacks = tf.nest.flatten(list(here.given.arguments.get("callbacks") or ()))
        self._flight.writes.clear()
        for epoch in range(here.given.epoch + 1, last + 1):
            for callback in callbacks:
                callback.on_epoch_begin(epoch, {})
        self._reader.scripts_own = set(self._flight.writes)

    def _advance(self, inject: Callable[[record.Take], None] = lambda _: None) -> record.Take:
        self._note_step()
        take = self._takes.pop(0)
        self._reader.repeat_writes(take)
        self._clock.go_to(take["step"])
        inject(take)
        if take is self._failing and state.job.debugger and not state.job.edits:
            self._scene = Snapshot(self._reader.resources), places.current()
        return take

    def _note_step(self) -> None:
        if self._scene and not self._step:
            self._step = self._clock.latest
