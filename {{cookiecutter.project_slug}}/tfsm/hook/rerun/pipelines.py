"""Stops in tf.data functions, and in Python that a graph calls on TensorFlow's own threads."""

from __future__ import annotations

import threading
import weakref
from collections import deque
from collections.abc import Callable
from types import FrameType
from typing import Any

import tensorflow as tf

from ..adapters import keras_private, pausing, pydevd_private, tf_private
from ..adapters.patches import feature
from ..debugger import failures, missed
from ..protocol import diagnostics, state
from ..tracing import functions, traces
from . import safety, snapshot
from .rerun import Aside
from .visit import Visit

SWITCHABLE = ("Dataset.map()", "Dataset.filter()")

_stages: weakref.WeakSet[Stage] = weakref.WeakSet()
_errors: deque[Exception] = deque(maxlen=8)


class Stage:
    """One function of the user's in a pipeline, with a switch that adds an eager run."""

    def __init__(self, function: Callable[..., Any], name: str, source: Any, graph: Any) -> None:
        self.function, self.name, self.source, self.graph = function, name, source, graph
        self.trace = traces.of(graph) or traces.Trace()
        self.trace.hold(function)
        self.switch: Any = None
        self._take_keras_settings = keras_private.threads_settings()
        self._stays_eager = functions.always_eager()
        self._one_at_a_time = threading.Lock()  # a parallel map's elements share its Python state

    def make_switchable(self, traced: Any) -> None:
        with feature("stops in tf.data functions"):
            switch = tf_private.plain_variable(False)
            tf_private.add_eager_branch(traced, self._visit, switch)
            self.switch, self.trace.on_edit = switch, self._stay_eager
            safety.effects(self.trace, self.graph)
            traces.editable.add(self.trace)

    def refresh(self) -> None:
        place = self.trace.breakpoint()
        if self.switch is not None:
            is_on = bool(place or self._stays_eager) and not state.is_early()
            snapshot.resources([self.switch])[0].write(tf.constant(is_on))
        elif place and tf.compat.v1.executing_eagerly_outside_functions():
            missed.explain(
                place,
                f": TensorFlow runs this {self.name} function only as a graph. "
                "Move the line to a map() or filter() outside any tf.function.",
            )

    def run_eagerly(self, element: Any) -> Any:
        self._take_keras_settings()
        with state.setting(eager=True):
            return pausing.call_traced(tf_private.call_on_element, self.function, element)

    def _visit(self, element: Any) -> tf_private.Settle | Any:
        if self._stays_eager:
            return self.run_eagerly(element)
        with self._one_at_a_time, pausing.untraced_if_idle():
            visit = Visit(Aside(self.trace, self.graph, safety.written_by(self.trace, self.graph)))
            visit.run(lambda: self.run_eagerly(element))
        return visit.kept_result() if visit.is_kept else tf_private.Settle(visit.conclude)

    def _stay_eager(self) -> str:
        self._stays_eager = True
        self.refresh()
        return f"so the {self.name} function that holds it runs eagerly from now on"


def install() -> None:
    tf_private.around_callbacks_from_graphs(_call_from_graph)
    if state.steps_are_watched and state.job.debugger:
        tf_private.allow_stateful_checkpoints()  # a stage's switch is no state of the user's
        tf_private.around_dataset_functions(_add_stage)
        if not functions.always_eager():
            pydevd_private.on_breakpoints_changed(refresh)


def is_early(_frame: FrameType) -> bool:
    return state.here.in_pipeline and state.is_early()


def _call_from_graph(original: Any, *arguments: Any) -> Any:
    pausing.trace_this_thread()
    try:
        with state.setting(in_pipeline=True, call=None, evidence=None):
            return pausing.call_traced(original, *arguments)
    except Exception as error:
        if not isinstance(error, StopIteration):
            _errors.append(error)
        raise


def _add_stage(
    original: Any,
    traced: Any,
    func: Any,
    transformation_name: str,
    dataset: Any = None,
    *arguments: Any,
    **keywords: Any,
) -> None:
    found = (
        traces.Trace()
    )  # kept from the caller's: running that eagerly would not help these lines
    try:
        with state.setting(trace=found):
            original(traced, func, transformation_name, dataset, *arguments, **keywords)
    except Exception:
        if transformation_name in SWITCHABLE and tf.executing_eagerly() and found.breakpoint():
            _visit_first(func, dataset, found)
        raise
    graph = getattr(getattr(traced, "function", None), "graph", None)
    if not (traces.of(graph) and found.is_users):
        return
    stage = Stage(func, transformation_name, dataset, graph)
    if transformation_name in SWITCHABLE and tf.executing_eagerly():
        with state.setting(trace=None):
            stage.make_switchable(traced)
    traced.tfsm_stage = stage  # so that it lives as long as the dataset
    _stages.add(stage)
    stage.refresh()


def _visit_first(function: Any, source: Any, trace: traces.Trace) -> None:
    """Tracing has failed, but a breakpoint above that line can still stop."""
    with diagnostics.swallowed("read a dataset's first element", Exception):
        element = next(iter(source))
        Visit(Aside(trace, None)).run(lambda: tf_private.call_on_element(function, element))


def refresh() -> None:
    for stage in list(_stages):
        stage.refresh()


def raised_in_python(error: BaseException) -> BaseException | None:
    if not isinstance(error, tf.errors.OpError):
        return None
    quoted = (e for e in _errors if type(e).__name__ in str(error) and str(e) in str(error))
    return next((origin for origin in quoted if failures.user_stack(origin)), None)
