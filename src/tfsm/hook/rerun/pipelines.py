"""Stops in tf.data functions, and in Python that a graph calls on TensorFlow's own threads."""

from __future__ import annotations

import functools
import threading
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..adapters import keras_private, pausing, pydevd_private, tf_private
from ..adapters.patches import feature
from ..debugger import failures, missed
from ..model.run import Run
from ..model.threads import here
from ..protocol import diagnostics
from ..tracing import functions, traces
from . import effects, op_log, snapshot
from .breakpoint_run import BreakpointRun
from .effects import Effects
from .sandbox import Sandbox, current

SWITCHABLE = ("Dataset.map()", "Dataset.filter()")

_functions: weakref.WeakSet[DatasetFunction] = weakref.WeakSet()
_errors: deque[Exception] = deque(maxlen=8)


class DatasetFunction:
    """One function of the user's in a pipeline, with a switch that adds an eager run."""

    def __init__(self, run: Run, function: Callable[..., Any], name: str, concrete: Any) -> None:
        self._run, self.function, self.name = run, function, name
        self.trace = traces.of(concrete.graph) or traces.Trace()
        self._call = effects.of_function(self.trace, concrete)
        self.trace.hold(function)
        self.switch: Any = None
        self._take_keras_settings = keras_private.threads_settings()
        self._stays_eager = functions.always_eager(run)
        self._one_at_a_time = threading.Lock()  # a parallel map's elements share its Python state

    def make_switchable(self, traced: Any) -> None:
        with feature("stops in tf.data functions"):
            switch = tf_private.plain_variable(False)
            tf_private.add_eager_branch(traced, self._run_for_stops, switch)
            self.switch, self.trace.on_edit = switch, self._stay_eager
            effects.of(self._call)
            traces.editable.add(self.trace)

    def refresh(self) -> None:
        place = self.trace.breakpoint()
        if self.switch is not None:
            is_on = bool(place or self._stays_eager) and not self._run.is_early()
            snapshot.resources([self.switch])[0].write(tf.constant(is_on))
        elif place and tf.compat.v1.executing_eagerly_outside_functions():
            missed.explain(
                place,
                f": TensorFlow runs this {self.name} function only as a graph. "
                "Move the line to a map() or filter() outside any tf.function.",
            )

    def run_eagerly(self, element: Any) -> Any:
        self._take_keras_settings()
        with here.set(eager=True):
            return pausing.call_traced(tf_private.call_on_element, self.function, element)

    def _run_for_stops(self, element: Any) -> tf_private.Settle | Any:
        if self._stays_eager:
            return self.run_eagerly(element)
        with self._one_at_a_time, pausing.untraced_if_idle():
            written = effects.variables(self._call)[1]
            shown = BreakpointRun(Sandbox(self.trace, effects.of(self._call), written))
            shown.run(lambda: self.run_eagerly(element))
        return shown.kept_result() if shown.is_kept else tf_private.Settle(shown.conclude)

    def _stay_eager(self) -> str:
        self._stays_eager = True
        self.refresh()
        return f"so the {self.name} function that holds it runs eagerly from now on"


def install(run: Run) -> None:
    tf_private.around_callbacks_from_graphs(_call_from_graph)
    if run.watching.is_on and run.mode.debugger:
        tf_private.allow_stateful_checkpoints()  # a switch is no state of the user's
        tf_private.around_dataset_functions(functools.partial(_add_function, run))
        if not functions.always_eager(run):
            pydevd_private.on_breakpoints_changed(refresh)


def _call_from_graph(original: Any, *arguments: Any) -> Any:
    pausing.trace_this_thread()
    Sandbox.callbacks += not current.sandbox
    try:
        with here.set(in_pipeline=True), traces.current.set(call=None), op_log.paused():
            return pausing.call_traced(original, *arguments)
    except Exception as error:
        if not isinstance(error, StopIteration):
            _errors.append(error)
        raise


def _add_function(
    run: Run,
    original: Any,
    traced: Any,
    func: Any,
    transformation_name: str,
    dataset: Any = None,
    *arguments: Any,
    **keywords: Any,
) -> None:
    found = traces.Trace()  # apart from the caller's: running that eagerly would not reach these
    try:
        with traces.current.set(trace=found):
            original(traced, func, transformation_name, dataset, *arguments, **keywords)
    except Exception:
        if transformation_name in SWITCHABLE and tf.executing_eagerly() and found.breakpoint():
            _stop_in_first(func, dataset, found)
        raise
    graph = getattr(getattr(traced, "function", None), "graph", None)
    if not (traces.of(graph) and found.is_users):
        return
    added = DatasetFunction(run, func, transformation_name, traced.function)
    if transformation_name in SWITCHABLE and tf.executing_eagerly():
        with traces.current.set(trace=None):
            added.make_switchable(traced)
    traced.tfsm_function = added  # so that it lives as long as the dataset
    _functions.add(added)
    added.refresh()


def _stop_in_first(function: Any, source: Any, trace: traces.Trace) -> None:
    """Tracing has failed, but a breakpoint above that line can still stop."""
    with diagnostics.swallowed("read a dataset's first element", Exception):
        element = next(iter(source))
        BreakpointRun(Sandbox(trace, Effects(trace, None))).run(
            lambda: tf_private.call_on_element(function, element)
        )


def refresh() -> None:
    for added in list(_functions):
        added.refresh()


def raised_in_python(error: BaseException) -> BaseException | None:
    if not isinstance(error, tf.errors.OpError):
        return None
    quoted = (e for e in _errors if type(e).__name__ in str(error) and str(e) in str(error))
    return next((origin for origin in quoted if failures.user_stack(origin)), None)
