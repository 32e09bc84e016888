"""Calls that train nothing: validation, evaluate(), predict() and a model's own."""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Hashable
from contextlib import nullcontext
from typing import Any

import tensorflow as tf

from ..adapters import patches, pausing
from ..model import places, values
from ..model.threads import here
from ..rerun import op_log
from ..rerun.op_log import OpLog, Until
from ..tracing.calls import Call
from .step import Step, current
from .steps import Steps

NO_STEP = "this call trains nothing"
NEW_CALLS = 3  # lines that call one function: it may be given the training data first


class _Inside(threading.local):
    model = False


class Inference:
    def __init__(self, steps: Steps) -> None:
        self._events, self._run, self._inside = steps.events, steps.run, _Inside()
        # For each graph or model.
        self._lines: weakref.WeakKeyDictionary[Any, set[object]] = weakref.WeakKeyDictionary()
        self._rows: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()

    def install_in(self, keras: Any) -> None:
        patches.wrap(keras.Model, "__call__", self._call_model)

    def rows_of(self, call: Call) -> int:
        """In its function's first batch."""
        return self._rows.get(call.function, 0) if call.function else 0

    def after(self, call: Call, result: Any) -> None:
        """Of a graph."""
        if call.function and call.function not in self._rows:
            self._rows[call.function] = values.rows(call.batch)
        if self._is_watched():
            self._tell(call, current.batch, result, self._is_new(call.trace), None)

    def _call_model(self, original: Any, model: Any, /, *arguments: Any, **keywords: Any) -> Any:
        is_inner = here.muted or here.eager or self._inside.model
        if is_inner or not (self._is_watched() and tf.executing_eagerly()):
            return original(model, *arguments, **keywords)
        log = None
        with self._run.watching:
            log = OpLog(arguments[:1], Until.FIRST_KERNEL) if self._is_new(model) else None
        self._inside.model = True
        try:
            with log.recording() if log else nullcontext():
                result = original(model, *arguments, **keywords)
        finally:
            self._inside.model = False
        with self._run.watching, op_log.paused():
            if values.leaves(result):  # and not a part of another model, which is being made
                call = Call.of_python(functools.partial(original, model), arguments, keywords, None)
                call.trace.hold(model)
                pausing.call_untraced(self._tell, call, arguments[:1], result, bool(log), log)
        return result

    def _tell(self, call: Call, batch: Any, result: Any, is_new: bool, log: OpLog | None) -> None:
        step = Step(self._run.step, call, batch, result=result, op_log=log, unknown=NO_STEP)
        self._events.on_inference(step, is_new)

    def _is_watched(self) -> bool:
        run = self._run
        if not (run.watching.is_on and run.is_checking) or here.in_step or here.in_pipeline:
            return False
        return not run.mode.is_replay and (here.phase in ("evaluate", "predict") or run.step > 0)

    def _is_new(self, callee: object) -> bool:
        """Is this the first call from its line?"""
        if not (self._run.mode.has_all_rules and self._run.has_examined):
            return False
        lines = self._lines.setdefault(
            callee if isinstance(callee, Hashable) else type(callee), set()
        )
        if len(lines) >= NEW_CALLS:
            return False
        line = next(((frame.f_code, frame.f_lineno) for frame in places.user_frames()), None)
        is_new = line not in lines
        lines.add(line)
        return is_new
