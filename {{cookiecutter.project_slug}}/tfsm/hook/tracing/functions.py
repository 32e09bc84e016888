"""Hand each call of a graph to the engine, and say when it should run eagerly."""

from __future__ import annotations

import functools
import gc
import inspect
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FrameType, SimpleNamespace
from typing import Any, Protocol

import numpy as np
import tensorflow as tf

from ..adapters import pausing, pydevd_private, tf_private
from ..adapters.patches import feature
from ..debugger import missed, places
from ..protocol import diagnostics, state
from ..protocol.console import say_once
from ..protocol.state import here
from . import traces
from .traces import Trace

_UNTRACED = Trace()  # until a call's own is known


@dataclass(eq=False)
class Call:
    function: Any  # None where the script has called a concrete function
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    # Known once TensorFlow has chosen the graph. After a failure, `trace` is as far as it came.
    trace: Trace = field(default_factory=Trace)
    graph: Any = None
    inputs: list[Any] = field(default_factory=list)  # the tensors that are not captured
    captured: list[Any] = field(default_factory=list)
    run_graph: Callable[[], Any] = lambda: None
    concrete: Any = None

    @classmethod
    def of_python(cls, function: Any, arguments: Any, keywords: Any, trace: Trace | None) -> Call:
        """Of code that is no tf.function, to run it aside."""
        stand_in = SimpleNamespace(python_function=function, input_signature=None)
        return cls(stand_in, arguments, keywords, trace or Trace())

    @property
    def can_run_eagerly(self) -> bool:
        """Vectorizing needs a graph."""
        module = getattr(getattr(self.function, "python_function", None), "__module__", None) or ""
        return self.function is not None and ".parallel_for." not in module

    @property
    def batch(self) -> Any:
        given = [*self.arguments, *self.keywords.values()]
        return given[0] if len(given) == 1 else tuple(given)

    def run_eagerly(self) -> Any:
        """With the conversions that tf.function makes on the way in and out."""
        arguments, keywords = _to_tensors((self.arguments, self.keywords), (np.ndarray, np.generic))
        specs = self.function.input_signature or ()
        typed = [
            tf.convert_to_tensor(value, spec.dtype) if type(spec) is tf.TensorSpec else value
            for value, spec in zip(self.arguments, specs)
        ]
        arguments = (*typed, *arguments[len(typed) :])
        with state.setting(eager=True, call=None):
            result = pausing.call_traced(self.function.python_function, *arguments, **keywords)
        return _to_tensors(result, (np.ndarray, np.generic, tf.Variable, int, float, str, bytes))


class Engine(Protocol):
    def run(self, call: Call) -> Any: ...

    def tracing_failed(self, call: Call) -> None: ...


def hand_calls_to(engine: Engine, before: Callable[[Call], None] | None) -> None:
    """`before` may change the arguments of the script's own calls."""
    call = functools.partial(pausing.call_untraced, _call, engine, before)
    trace = functools.partial(pausing.call_untraced, _trace)
    rewrite = functools.partial(pausing.call_untraced, _rewrite)
    tf_private.around_functions(call, functools.partial(_execute, engine), trace, rewrite)
    tf_private.around_autograph_calls(_call_rewritten)
    tf_private.around_replicas(_run_replicas)


def always_eager() -> bool:
    return state.job.eager or pydevd_private.breakpoints() is None


def wants_eager(graph: Any, step: int) -> bool:
    """For a breakpoint, or for --eager."""
    trace = traces.of(graph) if state.job.debugger or state.job.eager else None
    if step < state.job.from_step or not trace:
        return False
    if always_eager():
        return trace.is_users or trace.trains
    place = trace.breakpoint()
    if place and spans_hosts(graph):
        missed.explain(
            place,
            ": its graph exchanges values with other hosts, which must all run it the same way. "
            "Add --eager, or use --instances 1.",
        )
        return False
    return bool(place)


def spans_hosts(graph: Any) -> bool:
    several = os.environ.get("SM_HOST_COUNT", "1") != "1"
    return several and any(kind.startswith("Collective") for kind in op_types(graph))


def op_types(graph: Any) -> frozenset[str]:
    if not hasattr(graph, "tfsm_op_types"):
        definition = graph.as_graph_def()
        inner = [node for function in definition.library.function for node in function.node_def]
        graph.tfsm_op_types = frozenset(node.op for node in [*definition.node, *inner])
    kinds: frozenset[str] = graph.tfsm_op_types
    return kinds


def _call(
    engine: Engine,
    before: Callable[[Call], None] | None,
    original: Any,
    function: Any,
    /,
    *arguments: Any,
    **keywords: Any,
) -> Any:
    if not state.job.keeps_xla and tf_private.turn_off_xla(function):
        say_once(
            "XLA is off for this run, as stops and the NaN hunt need single ops. "
            "A run with XLA may round differently and draw other dropout masks."
        )
    if tf.config.functions_run_eagerly():
        return pausing.call_traced(original, function, *arguments, **keywords)
    call, eager = Call(function, arguments, keywords, _UNTRACED), tf.executing_eagerly()
    if eager and here.eager and call.can_run_eagerly:
        return call.run_eagerly()
    if before and eager and not (here.muted or here.in_step or here.in_pipeline):
        before(call)
        arguments, keywords = call.arguments, call.keywords
    try:
        with state.setting(call=call):
            if eager and here.shortcut and not (here.in_step or here.muted):
                result = here.shortcut.run(call, original)
            else:
                result = original(function, *arguments, **keywords)
    except Exception:
        if eager and call.graph is None and call.can_run_eagerly and not here.muted:
            engine.tracing_failed(call)
        raise
    if eager and here.evidence:
        here.evidence.add_call(function.python_function, (arguments, keywords), result)
    return result


def _execute(
    engine: Engine,
    original: Any,
    concrete: Any,
    tensor_inputs: Any,
    captured_inputs: Any,
    *rest: Any,
    **keywords: Any,
) -> Any:
    run = functools.partial(original, concrete, tensor_inputs, captured_inputs, *rest, **keywords)
    graph = concrete.graph
    trace = traces.of(graph) or traces.attach(Trace(), graph)
    if not tf.executing_eagerly() or graph.name == tf_private.INITIALIZER:
        if here.trace and not any(graph is known for known in here.trace.graphs):
            here.trace.include(trace)
        return run()
    call = here.call if here.call and here.call.graph is None else Call(None, (), {})
    call.trace, call.graph, call.concrete = trace, graph, concrete
    call.run_graph = (lambda: trace.untapped(run())) if trace.taps else run
    call.inputs, call.captured = tf_private.as_tensors(tensor_inputs), list(captured_inputs)
    with state.setting(call=None):
        return engine.run(call)


def _trace(original: Any, name: str, python_func: Any, *arguments: Any, **keywords: Any) -> Any:
    """Only the function itself is watched: finishing its graph is TensorFlow's own work."""
    call, outer, trace = here.call, here.trace, Trace()

    def record(*given: Any, **named: Any) -> Any:
        with traces.recording(trace):
            result = watched.__wrapped__(*given, **named)
        is_kerass = here.phase == "fit" and call and not _is_users(call.function.python_function)
        return {**result, **trace.tapped()} if is_kerass and type(result) is dict else result

    def traced(*given: Any, **named: Any) -> Any:
        return pausing.call_traced(record, *given, **named)

    watched = tf_private.decorating(python_func, traced)
    # A graph that is traced to be saved, or for tf.data, must stay as the user wrote it.
    taps = bool(call) and tf.executing_eagerly() if here.taps is None else here.taps
    in_xla = here.in_xla or bool(call and tf_private.uses_xla(call.function))
    collecting = gc.isenabled()
    gc.disable()  # a graph's many new objects make each collection slow, and few are garbage
    try:
        with state.setting(call=None, evidence=None, taps=taps, in_xla=in_xla):
            graph = original(name, watched, *arguments, **keywords)
        traces.attach(trace, graph)
    finally:
        if collecting:
            gc.enable()
        if call and call.graph is None:
            call.trace = trace
            trace.hold(call.function.python_function)
        if outer:
            outer.include(trace)
    if call:
        trace.on_edit = functools.partial(_retrace, call.function)
        traces.editable.add(trace)
    return graph


def _is_users(function: Any) -> bool:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return not code or state.is_users(code.co_filename)


def _retrace(function: Any) -> str:
    with feature("tracing anew after an edit"):
        tf_private.forget_traces(function)
        return "so the tf.function that holds it is traced anew"
    return "but the graph goes on with the old value"


def _rewrite(original: Any, entity: Any, *arguments: Any, **keywords: Any) -> Any:
    rewritten = original(entity, *arguments, **keywords)
    code = entity.__code__
    if here.trace and not traces.is_machinery(code.co_filename):
        here.trace.add_code(code, nested=True, names=entity.__globals__)
        if state.is_users(code.co_filename):
            here.trace.hold(getattr(entity, "__func__", entity))
            places.rewritten.update(tf_private.rewritten_lines(rewritten))
            places.rewritten_files.add(rewritten.__code__.co_filename)
    return rewritten


def _call_rewritten(
    original: Any, function: Any, arguments: Any, keywords: Any, *rest: Any, **named: Any
) -> Any:
    """No breakpoint can hit in AutoGraph's copy, which Keras 2 uses even in eager mode."""
    code = getattr(function, "__code__", None)
    if code and tf.executing_eagerly():
        return tf_private.rebound(function)(*arguments, **keywords or {})
    if code and state.job.symbolic_stops and (place := traces.breakpoint_in(code)):
        try:
            return tf_private.rebound(function)(*arguments, **keywords or {})
        except tf.errors.OperatorNotAllowedInGraphError as error:
            diagnostics.note("Could not trace a function without AutoGraph", error)
            say_once(f"The function at {place} branches on a tensor: symbolic stops end there.")
    return original(function, arguments, keywords, *rest, **named)


def _run_replicas(original: Any, strategy: Any, function: Any, *rest: Any, **named: Any) -> Any:
    """A replica's thread goes on with what this one is doing."""
    doing, profile = {**vars(here), "turn": here.turn or object()}, sys.getprofile()

    def replica(*arguments: Any, **keywords: Any) -> Any:
        if doing.get("trace"):
            sys.setprofile(profile)
        with state.setting(**doing):
            return function(*arguments, **keywords)

    return original(strategy, replica, *rest, **named)


def is_symbolic(frame: FrameType) -> bool:
    if state.job.symbolic_stops or not tf.inside_function():
        return False
    return not (traces.is_machinery(frame.f_code.co_filename) or traces.runs_once(frame))


def _to_tensors(structure: Any, kinds: tuple[type, ...]) -> Any:
    if not any(isinstance(leaf, kinds) for leaf in tf.nest.flatten(structure)):
        return structure  # the same lists and dicts, in case the function changes them
    return tf.nest.map_structure(
        lambda leaf: tf.convert_to_tensor(leaf) if isinstance(leaf, kinds) else leaf, structure
    )
