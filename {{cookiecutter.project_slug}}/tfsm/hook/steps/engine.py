"""The sources of steps, joined to one clock and one guard."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import tensorflow as tf

from ..private import keras_private, tf_private
from ..private.patches import feature
from ..replay import isolation, names
from ..shared import state
from ..shared.console import say
from ..tracing import functions, stock
from . import fit, scaling, view
from .counting import Clock
from .graphs import Graphs
from .guard import Updates
from .tapes import Tapes


class Engine:
    installed: ClassVar[Engine | None] = None

    def __init__(self, on_reaching_from_step: Callable[[], None] = lambda: None) -> None:
        self.clock, self.updates = Clock(on_reaching_from_step), Updates()
        self.graphs = Graphs(self.clock, self.updates)
        self.tapes = Tapes(self.clock, self.updates)
        self._kerases: list[Any] = []

    def install(self) -> None:
        functions.hand_calls_to(self.graphs)
        self.tapes.install()
        tf_private.around_writes(self._write)
        isolation.install()
        if state.job.debugger:
            with feature("untraced gradients"):
                stock.install()
        Engine.installed = self

    def install_in_keras(self) -> None:
        for keras in keras_private.imported():
            if all(keras.Model is not known for known in self._kerases):
                self._kerases.append(keras.Model)
                with feature("stepwise fit()"):
                    fit.install_in(keras, before_epoch_ends=self.graphs.checks.catch_up_all)
                with feature("weights' names"):
                    names.install_in(keras)
                if state.job.debugger:
                    with feature("showing the loss without its scale"):
                        scaling.install_in(keras)
                    with feature("untraced layers"):
                        stock.install_in(keras)

    def view(self) -> view.TrainingStep | None:
        return view.of(self.clock)

    def finish(self) -> None:
        """For the end of the script."""
        self.graphs.checks.catch_up_all()
        self.updates.check_all_threads()
        if 1 < state.job.from_step > (count := self.clock.counted):
            say(f"--from-step {state.job.from_step} was not reached: {count} steps ran.")

    def _write(self, original: Any, /, *arguments: Any, **keywords: Any) -> Any:
        handle = arguments[0] if arguments else keywords.get("resource", keywords.get("ref"))
        if tf.executing_eagerly():
            self.graphs.on_write(handle)
        return original(*arguments, **keywords)
