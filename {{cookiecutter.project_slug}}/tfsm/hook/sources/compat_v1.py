"""Stops in tf.compat.v1 and Estimator code, which builds a graph once and then runs it.

A breakpoint in the building code stops at each training step instead, with that step's values.
"""

from __future__ import annotations

import functools
import inspect
import weakref
from types import FrameType
from typing import Any

import tensorflow as tf

from ..adapters import tf_private
from ..debugger import conditions, missed, places
from ..protocol import state
from ..protocol.state import here
from . import guard, loops
from .counting import Clock, Step
from .session_step import SessionStep, ancestors
from .watch import Watch


class Notes:
    """What we know of one graph."""

    def __init__(self) -> None:
        self.stacks: dict[Any, list[tuple[FrameType, int]]] = {}  # that built each op
        self.passed_over: set[tuple[FrameType, int]] = set()  # breakpoints, while building
        self.has_session = False
        self.ancestors: dict[frozenset[Any], set[Any]] = {}  # of each set of fetches


_terminal_debuggers: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


def install(clock: Clock, watch: Watch) -> None:
    run = functools.partial(_run, clock, watch)
    tf_private.around_sessions(_create_op, _open_session, run)


def _notes(graph: Any) -> Notes:
    if not hasattr(graph, "tfsm_notes"):
        graph.tfsm_notes = Notes()
    notes: Notes = graph.tfsm_notes
    return notes


def _create_op(original: Any, graph: Any, *arguments: Any, **keywords: Any) -> Any:
    op = original(graph, *arguments, **keywords)
    if not graph.building_function:
        frames = places.outward(inspect.currentframe())
        stack = [(f, f.f_lineno) for f in frames if state.is_users(f.f_code.co_filename)]
        _notes(graph).stacks[op] = stack
    return op


def _open_session(original: Any, session: Any, *arguments: Any, **keywords: Any) -> None:
    original(session, *arguments, **keywords)
    _notes(session.graph).has_session = True


def is_building(frame: FrameType) -> bool:
    if state.job.symbolic_stops or tf.executing_eagerly() or tf.inside_function():
        return False
    notes = _notes(tf.compat.v1.get_default_graph())
    if notes.has_session or not _tensors(frame) or not state.is_users(frame.f_code.co_filename):
        return False
    notes.passed_over.add((frame, frame.f_lineno))
    return True


def _run(
    clock: Clock,
    watch: Watch,
    original: Any,
    session: Any,
    fetches: Any,
    feed_dict: Any = None,
    *rest: Any,
    **named: Any,
) -> Any:
    def run(wanted: Any) -> Any:
        return original(session, wanted, feed_dict, *rest, **named)

    if here.in_step or here.muted:
        return run(fetches)
    notes, graph = _notes(session.graph), session.graph
    asked = _elements(graph, fetches)
    key = frozenset(getattr(element, "op", element) for element in asked)
    if key not in notes.ancestors:
        notes.ancestors[key] = ancestors(key)
    ops = notes.ancestors[key]
    if not any(tf_private.forward_op(op) for op in ops):  # no gradients, so no training
        return run(fetches)

    position = loops.position(inspect.currentframe())
    clock.confirm(begun := Step(feed_dict, position=position, unknown="this is Session code"))
    watch.stop_if_asked(begun)
    with state.setting(in_step=True):
        if state.job.tfdbg:
            if session not in _terminal_debuggers:
                _terminal_debuggers[session] = tf_private.terminal_debugger(session)
            return _terminal_debuggers[session].run(fetches, feed_dict, *rest, **named)
        due = _breakpoints(notes, ops) if state.step_number >= state.job.from_step else []
        is_guarded = state.guarding and not state.job.only_records
        if not (due or is_guarded):
            return run(fetches)
        fed = {_elements(graph, k)[0].op for k in feed_dict or () if _elements(graph, k)}
        step = SessionStep(functools.partial(original, session), run, asked, fed)
        shown = {t for frame, _ in due for t in _tensors(frame) if _is_free(t, ops | fed)}
        result = step.take(fetches, shown)
        for loss in step.losses()[-1:]:
            state.history.put("loss", state.step_number, float(loss))

    def place_of(frame: FrameType, line: int) -> places.Place:
        names = {name: _with_values(local, step.found) for name, local in frame.f_locals.items()}
        return places.Place(frame, frame.f_code.co_filename, line, frame.f_code.co_name, names)

    for frame, line in due:
        missed.reached(frame.f_code.co_filename, line)
        places.visit([place_of(frame, line)], lambda _: None)  # the breakpoint does the rest
    if is_guarded:
        facts = step.facts(lambda op: [place_of(*at) for at in notes.stacks.get(op, ())])
        if finding := guard.judge(facts):
            guard.report(finding, state.step_number)
    return result


def _breakpoints(notes: Notes, ops: set[Any]) -> list[tuple[FrameType, int]]:
    table = conditions.breakpoints()
    if not table:
        return []
    running = {(frame, frame.f_lineno) for frame in places.outward(inspect.currentframe())}
    built = {at for op in ops for at in notes.stacks.get(op, ())} | notes.passed_over
    due = {
        (frame, line)
        for frame, line in built - running
        if line in table.get(state.canonical(frame.f_code.co_filename), ())
    }
    return sorted(due, key=lambda at: at[1])


def _elements(graph: Any, fetches: Any) -> list[Any]:
    """Not by tf.nest, which sorts keys: an Estimator's fetches have hooks for keys."""
    if isinstance(fetches, (dict, list, tuple)):
        parts = fetches.values() if isinstance(fetches, dict) else fetches
        return [element for part in parts for element in _elements(graph, part)]
    try:
        return [graph.as_graph_element(fetches)]
    except (TypeError, ValueError, KeyError):  # Session.run knows more kinds, or will say so
        return []


def _is_free(tensor: Any, running: set[Any]) -> bool:
    """Can it be fetched as well, with no further input and no effect?"""
    return tensor.dtype not in (tf.resource, tf.variant) and all(
        op.type in ("ReadVariableOp", "VarHandleOp", "VariableV2")
        or not (op.op_def.is_stateful or op.type == "Placeholder")
        for op in ancestors([tensor.op], stop=running) - running
    )


def _tensors(frame: FrameType) -> list[Any]:
    found = []
    for local in frame.f_locals.values():
        parts = (
            local.values()
            if type(local) is dict
            else local
            if type(local) in (list, tuple)
            else [local]
        )
        found += [part for part in parts if tf_private.is_symbolic(part)]
    return found


def _with_values(local: Any, found: dict[int, Any]) -> Any:
    if type(local) is dict:
        return {key: found.get(id(part), part) for key, part in local.items()}
    if type(local) in (list, tuple):
        return type(local)(found.get(id(part), part) for part in local)
    return found.get(id(local), local)
