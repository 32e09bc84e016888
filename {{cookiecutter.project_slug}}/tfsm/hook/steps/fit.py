"""Steps from Keras: make it pass each batch to its graph as an argument.

Left alone, the graph may pull batches itself, so a step could be neither shown nor replayed.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..data import records
from ..data.arrays import Given
from ..debugger import values
from ..private import keras_private, patches, pausing
from ..shared import diagnostics, state
from ..shared.state import here
from . import guard
from .counting import Step

FUNCTIONS = {"fit": "train_function", "evaluate": "test_function", "predict": "predict_function"}


def install_in(
    keras: Any, before_epoch_ends: Callable[[], None], after_fit: Callable[[], None] = lambda: None
) -> None:
    def end_epoch(original: Any, /, *arguments: Any, **keywords: Any) -> Any:
        before_epoch_ends()  # and so before a callback saves the weights
        return original(*arguments, **keywords)

    patches.wrap(keras.callbacks.CallbackList, "on_epoch_end", end_epoch)
    for phase, name in FUNCTIONS.items():
        patches.wrap(keras.Model, phase, functools.partial(_in_phase, phase, after_fit))
        patches.wrap(keras.Model, f"make_{name}", functools.partial(_make, name))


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
        if phase == "fit" and state.guarding:
            pausing.call_untraced(_scan, model, given)
        result = original(model, *rest, **named)
        if phase == "fit":
            pausing.call_untraced(after_fit)
        return result


def _scan(model: Any, given: Given) -> None:
    finding = None
    with diagnostics.swallowed("read fit()'s arrays", Exception):
        finding = records.scan(model, given)
    if finding:
        guard.report(finding, state.step_number)


def _make(name: str, original: Any, model: Any, /, *arguments: Any, **keywords: Any) -> Any:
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
    setattr(model, name, _Stepwise(model, function))
    return getattr(model, name)


class _Stepwise:
    """Stands in for Keras's function of an iterator."""

    def __init__(self, model: Any, function: Any) -> None:
        self._model, self._function = model, function
        self._on_batch = keras_private.on_batch(function, keras_private.steps_per_call(model))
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
            with state.setting(batch=batch, turn=object() if here.phase == "fit" else None):
                logs = on_batch(batch)
        return logs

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
