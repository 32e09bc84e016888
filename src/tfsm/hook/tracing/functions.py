"""Note what each trace holds, and hand each call of a graph to a listener."""

from __future__ import annotations

import functools
import gc
import os
import sys
from collections.abc import Callable
from contextlib import nullcontext
from types import FrameType
from typing import Any, Protocol

import tensorflow as tf

from ..adapters import patches, pausing, pydevd_private, tf_private
from ..adapters.graph_copy import Wanted
from ..adapters.patches import feature
from ..debugger import missed
from ..model import places, threads, user_code
from ..model.run import Run
from ..model.threads import here
from ..protocol import diagnostics
from ..protocol.console import say_once
from . import copies, shortcut, traces
from .calls import Call
from .traces import Trace, current

_UNTRACED = Trace()  # until a call's own is known


class Listener(Protocol):
    def run(self, call: Call) -> Any: ...

    def traced(self, call: Call, seconds: float) -> None: ...

    def tracing_failed(self, call: Call) -> None: ...


class Functions:
    def __init__(self, run: Run, listener: Listener, before: Callable[[Call], None] | None) -> None:
        """`before` may change the arguments of the script's own calls."""
        self._run, self._listener, self._before = run, listener, before

    def install(self) -> None:
        call, trace, rewrite = (
            functools.partial(pausing.call_untraced, wrapper)
            for wrapper in (self._call, self._trace, self._rewrite)
        )
        tf_private.around_functions(call, self._execute, trace, rewrite)
        tf_private.around_replicas(_run_replicas)
        tf_private.hide_our_frames()
        copies.install()
        if self._run.mode.reruns:
            self.install_for_reruns()

    def install_for_reruns(self) -> None:
        tf_private.around_autograph_calls(self._call_rewritten)

    def is_symbolic(self, frame: FrameType) -> bool:
        if self._run.job.symbolic_stops or not tf.inside_function():
            return False
        return not (traces.is_machinery(frame.f_code.co_filename) or traces.runs_once(frame))

    def _call(self, original: Any, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if not self._run.job.keeps_xla and tf_private.turn_off_xla(function):
            say_once(
                "XLA is off for this run, as stops and the NaN hunt need single ops. "
                "A run with XLA may round differently and draw other dropout masks."
            )
        if tf.config.functions_run_eagerly():
            return pausing.call_traced(original, function, *arguments, **keywords)
        call, eager = Call(function, arguments, keywords, _UNTRACED), tf.executing_eagerly()
        if eager and here.eager and call.can_run_eagerly:
            return call.run_eagerly()
        if self._before and eager and not (here.muted or here.in_step or here.in_pipeline):
            self._before(call)
        outer, current.call = current.call, call
        try:
            if eager and not tf_private.has_strategy():
                return shortcut.run(call, original)
            return original(function, *call.arguments, **call.keywords)
        except Exception:
            if eager and call.concrete is None and call.can_run_eagerly and not here.muted:
                with self._run.watching:
                    self._listener.tracing_failed(call)
            raise
        finally:
            current.call = outer
            if call.traced_at and eager and not here.muted and self._run.watching.is_on:
                with self._run.watching:
                    self._listener.traced(call, self._run.clock.now() - call.traced_at)

    def _execute(
        self,
        original: Any,
        concrete: Any,
        given: Any,
        captured_inputs: Any,
        *rest: Any,
        **named: Any,
    ) -> Any:
        graph, count = concrete.graph, len(given)
        trace = traces.of(graph) or traces.attach(Trace(), graph)
        if not tf.executing_eagerly() or graph.name == tf_private.INITIALIZER:
            if outer := current.trace:
                outer.include(trace)
                if trace.wanted:
                    outer.wanted.append(Wanted(None, None, concrete, trace.wanted))
            return original(concrete, given, captured_inputs, *rest, **named)

        def execute(feed: list[Any]) -> Any:
            return original(concrete, feed[:count], feed[count:], *rest, **named), {}

        call = current.call
        if not call or call.concrete is not None:
            call = Call(None, (), {}, trace)
        call.trace, call.concrete, call.execute = trace, concrete, execute
        call.inputs = [*tf_private.as_tensors(given), *captured_inputs]
        call.feed = [*given, *captured_inputs]
        if trace.trains or self._run.mode.reruns:
            copies.use_for(call)
        return self._listener.run(call)

    def _trace(
        self, original: Any, name: str, python_func: Any, *arguments: Any, **keywords: Any
    ) -> Any:
        """Only the function itself is watched: finishing its graph is TensorFlow's own work."""
        call, outer, trace = current.call, current.trace, Trace()

        def record(*given: Any, **named: Any) -> Any:
            with (
                current.set(trace=trace, arguments=[*given, *named.values()]),
                traces.noting_code(trace) if self._run.mode.reruns else nullcontext(),
            ):
                return watched.__wrapped__(*given, **named)

        watched = tf_private.decorating(python_func, patches.unseen(record))
        if call:
            call.traced_at = call.traced_at or self._run.clock.now()
        shortcut.forget_all()
        collecting = gc.isenabled()
        gc.disable()  # a graph's many new objects make each collection slow, and few are garbage
        try:
            with current.set(call=None):
                graph = original(name, watched, *arguments, **keywords)
            traces.attach(trace, graph)
        finally:
            if collecting:
                gc.enable()
            if call and call.concrete is None:
                call.trace = trace
                trace.hold(call.function.python_function)
            if outer:
                outer.include(trace)
        if call and self._run.mode.debugger:
            trace.on_edit = functools.partial(_retrace, call.function)
            traces.editable.add(trace)
        return graph

    def _rewrite(self, original: Any, entity: Any, *arguments: Any, **keywords: Any) -> Any:
        rewritten = original(entity, *arguments, **keywords)
        with self._run.watching:
            code, trace = entity.__code__, current.trace
            if trace and not traces.is_machinery(code.co_filename):
                trace.add_code(code, nested=True, names=entity.__globals__)
                if user_code.is_users(code.co_filename):
                    trace.hold(getattr(entity, "__func__", entity))
                    places.rewritten.update(tf_private.rewritten_lines(rewritten))
                    places.rewritten_files.add(rewritten.__code__.co_filename)
        return rewritten

    def _call_rewritten(
        self, original: Any, function: Any, arguments: Any, keywords: Any, *rest: Any, **named: Any
    ) -> Any:
        """No breakpoint can hit in AutoGraph's copy, which Keras 2 uses even in eager mode."""
        code = getattr(function, "__code__", None)
        if code and tf.executing_eagerly():
            return tf_private.rebound(function)(*arguments, **keywords or {})
        if code and self._run.job.symbolic_stops and (place := traces.breakpoint_in(code)):
            try:
                return tf_private.rebound(function)(*arguments, **keywords or {})
            except tf.errors.OperatorNotAllowedInGraphError as error:
                diagnostics.note("Could not trace a function without AutoGraph", error)
                say_once(f"The function at {place} branches on a tensor: symbolic stops end there.")
        return original(function, arguments, keywords, *rest, **named)


def always_eager(run: Run) -> bool:
    return run.mode.eager or pydevd_private.breakpoints() is None


def wants_eager(run: Run, call: Call) -> bool:
    """For a breakpoint, or for --eager."""
    if not (run.mode.debugger or run.mode.eager) or max(run.step, 1) < run.from_step:
        return False
    if always_eager(run):
        return (call.trace.is_users or call.trace.trains) and call.can_run_eagerly
    place = call.trace.breakpoint()
    if place and spans_hosts(call.graph):
        missed.explain(
            place,
            ": its graph exchanges values with other hosts, which must all run it the same way. "
            "Add --eager, or use --instances 1.",
        )
        return False
    if place and call.function is None:
        why = " when the script calls a concrete function. Call the tf.function itself."
        missed.explain(place, why)
    return bool(place) and call.can_run_eagerly


def spans_hosts(graph: Any) -> bool:
    several = os.environ.get("SM_HOST_COUNT", "1") != "1"
    return several and any(kind.startswith("Collective") for kind in op_types(graph))


def op_types(graph: Any) -> frozenset[str]:
    if not hasattr(graph, "tfsm_op_types"):
        graph.tfsm_op_types = frozenset(tf_private.op_types(graph))
    kinds: frozenset[str] = graph.tfsm_op_types
    return kinds


def _retrace(function: Any) -> str:
    with feature("tracing anew after an edit"):
        shortcut.forget_all()
        tf_private.forget_traces(function)
        return "so the tf.function that holds it is traced anew"
    return "but the graph goes on with the old value"


def _run_replicas(original: Any, strategy: Any, function: Any, *rest: Any, **named: Any) -> Any:
    """A replica's thread goes on with what this one is doing."""
    with here.set(turn=here.turn or object()):
        take_over, profile = threads.carried_over(), sys.getprofile()

    def replica(*arguments: Any, **keywords: Any) -> Any:
        with take_over():
            if here.profiled:
                sys.setprofile(profile)
            return function(*arguments, **keywords)

    return original(strategy, patches.unseen(replica), *rest, **named)
