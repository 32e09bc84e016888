"""Have Keras take one batch at a time, in a replay and where it would take several in one call.

Such a step could be neither stopped in nor run again. A run that only records never comes here.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..adapters import keras_private, patches, pausing
from ..model.threads import here

Drive = Callable[[Any, Callable[[Any], Any]], Any]  # gets a batch, and what takes a step on one


def install_in(keras: Any, drive: Drive | None) -> None:
    for name, driver in {"train_function": drive, "test_function": None}.items():
        patches.wrap(keras.Model, f"make_{name}", functools.partial(_make, name, driver))


def _make(
    name: str, drive: Drive | None, original: Any, model: Any, /, *arguments: Any, **keywords: Any
) -> Any:
    is_needed = drive or keras_private.steps_per_call(model) > 1
    if not is_needed or keras_private.is_coordinated(model) or not tf.executing_eagerly():
        return original(model, *arguments, **keywords)
    earlier = getattr(model, name, None)
    with keras_private.one_step_per_call(model):
        result = original(model, *arguments, **keywords)
    if (function := getattr(model, name, None)) is earlier:  # which may be the script's own wrapper
        return result
    setattr(model, name, stand_in := _Stepwise(model, name, function, drive))
    return result and stand_in


class _Stepwise:
    """Stands in for Keras's function of an iterator."""

    def __init__(self, model: Any, name: str, function: Any, drive: Drive | None) -> None:
        self._model, self._name, self._function, self._drive = model, name, function, drive
        self._on_batch = keras_private.on_batch(function, keras_private.steps_per_call(model))
        self._pulls_in_graph = keras_private.pulls_in_graph(model, function)
        self._traced: list[tuple[Any, Callable[[Any], Any]]] = []  # each with the dataset's shapes
        self._call = patches.unseen(pausing.call_untraced, self._run)

    def __call__(self, iterator: Any) -> Any:
        return self._call(iterator)

    def _run(self, iterator: Any) -> Any:
        if not tf.executing_eagerly():
            return pausing.call_traced(self._function, iterator)
        logs, take_step = None, functools.partial(self._take_step, self._for_shapes_of(iterator))
        for _ in range(keras_private.steps_per_call(self._model)):
            try:
                batch = next(iterator)
            except StopIteration:
                if logs is None:
                    raise
                break
            if self._drive and here.phase == "fit":
                return self._drive(batch, take_step)
            logs = take_step(batch)
        return logs

    @staticmethod
    def _take_step(on_batch: Callable[[Any], Any], batch: Any) -> Any:
        with here.set(turn=here.turn and object()):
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
        if self._name == "train_function":
            keras_private.show_to_tensorboard(self._model, self._traced[-1][1])
        return self._traced[-1][1]
