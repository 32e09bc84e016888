"""Steps from Keras: make it pass each batch to its graph as an argument.

Left alone, the graph may pull batches itself, so a step could be neither shown nor replayed.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..adapters import keras_private, patches, pausing
from ..data import records
from ..data.arrays import Given
from ..debugger import values
from ..protocol import diagnostics, state
from ..protocol.state import here
from . import guard
from .counting import Step

FUNCTIONS = {"fit": "train_function", "evaluate": "test_function", "predict": "predict_function"}


Drive = Callable[[Any, Callable[[Any], Any]], Any]  # gets a batch, and what takes a step on one


def install_in(
    keras: Any,
    before_epoch_ends: Callable[[], None],
    after_fit: Callable[[], None],
    drive: Drive | None,
) -> None:
    """With `drive`, as in a replay, each fit() is cut down to one step."""

    def begin_epoch(original: Any, callbacks: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if here.given and arguments:
            here.given.epoch = int(arguments[0])
        return original(callbacks, *arguments, **keywords)

    def end_epoch(original: Any, /, *arguments: Any, **keywords: Any) -> Any:
        with guard.failsafe:
            before_epoch_ends()  # and so before a callback saves the weights
        return original(*arguments, **keywords)

    patches.wrap(keras.callbacks.CallbackList, "on_epoch_begin", begin_epoch)
    patches.wrap(keras.callbacks.CallbackList, "on_epoch_end", end_epoch)
    for phase, name in FUNCTIONS.items():
        patches.wrap(keras.Model, phase, functools.partial(_in_phase, phase, after_fit))
        if phase == "fit" or not state.is_for_the_record:
            patches.wrap(keras.Model, f"make_{name}", functools.partial(_make, name, drive))


def _in_phase(
    phase: str,
    after_fit: Callable[[], None],
    original: Any,
    model: Any,
    /,
    *rest: Any,
    **named: Any,
) -> Any:
    shown = None
    if phase != "fit":
        batch = values.Unknown(f"{phase}() has none in hand")
        shown = Step(batch, number=state.step_number, unknown=f"{phase}() takes no training step")
        shown.variables = pausing.call_untraced(lambda: model.trainable_weights)
    given = Given.to(original, rest, named, here.given if phase == "evaluate" else None)
    with state.setting(phase=phase, given=given, shown=shown, batch=None, turn=None):
        if phase == "fit" and state.job.replay:
            rest, named = (), given.arguments | _one_step(given)
        elif phase == "fit" and state.guarding and not state.job.only_records:
            pausing.call_untraced(_scan, model, given)
        result = original(model, *rest, **named)
        if phase == "fit":
            with guard.failsafe:
                pausing.call_untraced(after_fit)
        return result


def _one_step(given: Given) -> dict[str, int]:
    last = given.arguments.get("initial_epoch", 0) + 1
    epochs = min(last, given.arguments.get("epochs", 1))
    return {"epochs": epochs, "steps_per_epoch": 1, "validation_steps": 1, "validation_freq": 1}


def _scan(model: Any, given: Given) -> None:
    finding = None
    with diagnostics.swallowed("read fit()'s arrays", Exception):
        finding = records.scan(model, given)
    if finding:
        guard.report(finding, state.step_number)
        state.go_on_recording()


def _make(
    name: str, drive: Drive | None, original: Any, model: Any, /, *arguments: Any, **keywords: Any
) -> Any:
    function = getattr(model, name, None)
    if isinstance(function, _Stepwise) and not (arguments or keywords):
        return function
    is_prediction = name == FUNCTIONS["predict"]
    # Keras 2 joins the predictions of several steps in its graph.
    is_joined = is_prediction and keras_private.steps_per_call(model) > 1
    if is_joined or keras_private.is_coordinated(model) or not tf.executing_eagerly():
        return original(model, *arguments, **keywords)
    with keras_private.one_step_per_call(model):
        result = original(model, *arguments, **keywords)
    function = getattr(model, name, None)
    is_given_batches = is_prediction and result is None  # as in Keras 3
    if function is None or is_given_batches or isinstance(function, _Stepwise):
        return result
    setattr(model, name, _Stepwise(model, function, drive))
    return getattr(model, name)


class _Stepwise:
    """Stands in for Keras's function of an iterator."""

    def __init__(self, model: Any, function: Any, drive: Drive | None) -> None:
        self._model, self._function, self._drive = model, function, drive
        self._on_batch = keras_private.on_batch(function, keras_private.steps_per_call(model))
        self._is_eager = model.run_eagerly
        self._pulls_in_graph = keras_private.pulls_in_graph(model, function)
        self._traced: list[tuple[Any, Callable[[Any], Any]]] = []  # each with the dataset's shapes

    def __call__(self, iterator: Any) -> Any:
        return pausing.call_untraced(self._run, iterator)

    def _run(self, iterator: Any) -> Any:
        if not tf.executing_eagerly():
            return pausing.call_traced(self._function, iterator)
        logs, on_batch = None, self._for_shapes_of(iterator)
        for _ in range(keras_private.steps_per_call(self._model)):
            try:
                batch = next(iterator)
            except StopIteration:
                if logs is None:
                    raise
                break
            if here.phase == "evaluate" and here.shown:
                here.shown.batch = batch
            if self._drive and here.phase == "fit":
                return self._drive(batch, functools.partial(self._take_step, on_batch))
            logs = self._take_step(on_batch, batch)
        return logs

    def _take_step(self, on_batch: Callable[[Any], Any], batch: Any) -> Any:
        given = here.given if here.phase == "fit" else None
        is_fixed = not (state.job.debugger or self._is_eager)  # an edit at a stop retraces
        shortcut = given.shortcut if given and is_fixed else None
        with state.setting(batch=batch, turn=given and object(), shortcut=shortcut):
            return on_batch(batch)

    def _for_shapes_of(self, iterator: Any) -> Callable[[Any], Any]:
        """Trace as often as Keras would, since each trace freezes Python's values anew."""
        if self._model.run_eagerly:
            return functools.partial(pausing.call_traced, self._on_batch)
        shapes = getattr(iterator, "element_spec", None)
        if shapes is None or not self._pulls_in_graph:
            return self._on_batch
        for known, function in self._traced:
            if known is shapes or known == shapes:
                return function
        self._traced.append((shapes, tf.function(self._on_batch, input_signature=[shapes])))
        return self._traced[-1][1]
