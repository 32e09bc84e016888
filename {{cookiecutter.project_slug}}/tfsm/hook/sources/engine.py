"""The sources of steps, joined to one clock and one guard."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..adapters import keras_private, tf_private
from ..adapters.patches import feature
from ..debugger import values
from ..protocol import state
from ..protocol.console import say
from ..rerun import evidence, isolation, made, names, roles
from ..tracing import functions, stock
from . import errors, fit, loops, metrics, scaling, taps, view
from .counting import Clock
from .graphs import Graphs
from .guard import Updates, failsafe
from .inputs import Takes
from .player import Player
from .tapes import Tapes
from .watch import Watch


class Engine:
    def __init__(self, on_reaching_from_step: Callable[[], None]) -> None:
        self.clock, self.watch = Clock(on_reaching_from_step), Watch()
        self.updates = Updates(self.watch.on_nan)
        takes = Takes()
        self._flight = takes.flight
        self.graphs = Graphs(self.clock, self.updates, self.watch, takes)
        self.tapes = Tapes(self.clock, self.updates, self.watch, takes)
        self._player: Player | None = None
        if state.job.replay:
            parts = takes, self.clock, self.watch, self.graphs
            self._player = Player(*parts, self._before_write, self._settle)
        self._kerases: list[Any] = []

    def install(self) -> None:
        functions.hand_calls_to(self.graphs, self._player.before_call if self._player else None)
        self.tapes.install(self._player.before_tape if self._player else None)
        tf_private.around_writes(self._write)
        isolation.install()
        if state.job.runs_aside:
            with feature("untraced gradients"):
                stock.install()

    def install_in_keras(self) -> None:
        for keras in keras_private.imported():
            if all(keras.Model is not known for known in self._kerases):
                self._kerases.append(keras.Model)
                with feature("stepwise fit()"):
                    drive = self._player.in_fit if self._player else None
                    fit.install_in(keras, self.graphs.checks.end_epoch, self.watch.conclude, drive)
                with feature("weights' names"):
                    names.install_in(keras)
                with feature("showing the loss without its scale"):
                    scaling.install_in(keras)
                with feature("the history of the learning rate"):
                    taps.install_in(keras)
                with feature("the rules on layers and metrics"):
                    if not state.is_for_the_record:
                        evidence.note_layers_of(keras)
                    made.install_in(keras)
                    roles.install_in(keras)
                if state.job.runs_aside:
                    with feature("untraced layers"):
                        stock.install_in(keras)
                if not state.job.only_records:
                    with feature("checking a model's own calls"):
                        self.graphs.inference.install_in(keras)

    def view(self) -> view.TrainingStep | None:
        return view.of(self.clock)

    def explain(self, error: BaseException) -> str:
        failure, step = self.graphs.failure, self.clock.latest
        if not (failure and failure.is_behind(error)):
            failure = self.tapes.failure(error)
        if not failure and step and step.take and loops.follows(step.position, error):
            failure = errors.Failure(error, step)  # in the rest of a graph's iteration
        return errors.explain(error, failure)

    def finish(self) -> None:
        """For the end of the script."""
        has_failed = isinstance(sys.exc_info()[1], Exception)
        with failsafe:
            self._settle(concludes=not has_failed)
        if self._player:
            return None if has_failed else self._player.at_script_end()
        count = self.clock.counted
        if 1 < state.job.from_step > count:
            say(f"--from-step {state.job.from_step} was not reached: {count} steps ran.")
        if state.job.stop_at_step > count:
            say(f"--stop-at-step {state.job.stop_at_step} was not reached: {count} steps ran.")

    def _settle(self, concludes: bool = True) -> None:
        self.graphs.checks.catch_up_all()
        self.updates.check_all_threads()
        if concludes:
            self.watch.conclude()

    def _before_write(self, handle: Any) -> None:
        self.graphs.on_write(handle)
        self.tapes.on_write(handle)

    def _write(self, original: Any, /, *arguments: Any, **keywords: Any) -> Any:
        handle = arguments[0] if arguments else keywords.get("resource", keywords.get("ref"))
        if not self._flight.is_routine(handle) and tf.executing_eagerly():
            with failsafe:
                self._before_write(handle)
            if state.guarding and state.job.on_nan and not (state.here.aside or state.here.muted):
                self._check_write(handle, arguments[1:2] or [keywords.get("value")])
        return original(*arguments, **keywords)

    def _check_write(self, handle: Any, given: Any) -> None:
        if name := roles.metric_of(id(handle)):
            self.graphs.checks.catch_up_all()  # a reset would wipe out what a graph has done to it
            if values.flaw(given[0]) == "NaN":
                metrics.report(name, None, self.clock.latest)
