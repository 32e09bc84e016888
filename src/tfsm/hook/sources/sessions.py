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
from ..debugger import conditions, missed, rebuilt_frames
from ..model import places, user_code
from ..model.run import Run
from ..model.threads import here
from . import loops
from .session_step import SessionStep, ancestors
from .step import Step, Training
from .steps import Steps


class Notes:
    """What we know of one graph."""

    def __init__(self) -> None:
        self.stacks: dict[Any, list[tuple[FrameType, int]]] = {}  # that built each op
        self.passed_over: set[tuple[FrameType, int]] = set()  # breakpoints, while building
        self.has_session = False
        self.training = Training([])
        self.ancestors: dict[frozenset[Any], set[Any]] = {}  # of each set of fetches


_terminal_debuggers: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


def install(steps: Steps) -> None:
    tf_private.around_sessions(_create_op, _open_session, functools.partial(_run, steps))


def time_runs(run: Run) -> None:
    """In every run. Any call counts as a step, since only a search of its graph would tell."""
    tf_private.after_session_runs(lambda *_, **__: run.clock.end_step(run.step))


def _notes(graph: Any) -> Notes:
    if not hasattr(graph, "tfsm_notes"):
        graph.tfsm_notes = Notes()
    notes: Notes = graph.tfsm_notes
    return notes


def _create_op(op: Any, graph: Any, /, *_: Any, **__: Any) -> None:
    if not graph.building_function:
        _notes(graph).stacks[op] = [(frame, frame.f_lineno) for frame in places.user_frames()]


def _open_session(_: None, session: Any, /, *__: Any, **___: Any) -> None:
    _notes(session.graph).has_session = True


def is_building(run: Run, frame: FrameType) -> bool:
    if run.job.symbolic_stops or tf.executing_eagerly() or tf.inside_function():
        return False
    notes = _notes(tf.compat.v1.get_default_graph())
    if notes.has_session or not _tensors(frame) or not user_code.is_users(frame.f_code.co_filename):
        return False
    notes.passed_over.add((frame, frame.f_lineno))
    return True


def _run(
    steps: Steps,
    original: Any,
    session: Any,
    fetches: Any,
    feed_dict: Any = None,
    *rest: Any,
    **named: Any,
) -> Any:
    def run_fed(wanted: Any) -> Any:
        return original(session, wanted, feed_dict, *rest, **named)

    run, notes, graph = steps.run, _notes(session.graph), session.graph
    step, details, due = None, None, []
    if run.watching.is_on and not (here.in_step or here.muted):
        with run.watching:
            asked = _elements(graph, fetches)
            if ops := _training_ops(notes, asked):
                position = loops.position(loops.Stack())
                step = Step(0, None, feed_dict, position=position, unknown="this is Session code")
                step.training = notes.training
                steps.counter.confirm(step)
                steps.counter.stop_if_asked(step)
                due = _breakpoints(notes, ops) if run.step >= run.from_step else []
                is_checked = run.mode.examines and run.is_checking and not notes.training.has_failed
                if due or is_checked:
                    fed = {e.op for key in feed_dict or () for e in _elements(graph, key)[:1]}
                    shown = _shown_at(due, ops | fed)
                    details = SessionStep(functools.partial(original, session), run_fed, asked, fed)
                    details.prepare(fetches, shown, is_checked)
    with here.set(in_step=here.in_step or bool(step)):
        if step and run.job.tfdbg:
            if session not in _terminal_debuggers:
                _terminal_debuggers[session] = tf_private.terminal_debugger(session)
            return _terminal_debuggers[session].run(fetches, feed_dict, *rest, **named)
        if not (step and details and run.watching.is_on):
            return run_fed(fetches)
        result = details.take()
    with run.watching:
        _after(steps, step, details, notes, due)
    return result


def _training_ops(notes: Notes, asked: list[Any]) -> set[Any]:
    """None, unless gradients are among them."""
    key = frozenset(getattr(element, "op", element) for element in asked)
    if key not in notes.ancestors:
        ops = ancestors(key)
        notes.ancestors[key] = ops if any(map(tf_private.forward_op, ops)) else set()
    return notes.ancestors[key]


def _after(
    steps: Steps, step: Step, details: SessionStep, notes: Notes, due: list[tuple[FrameType, int]]
) -> None:
    def place_of(frame: FrameType, line: int) -> places.Place:
        names = {name: _with_values(local, details.found) for name, local in frame.f_locals.items()}
        return places.Place(frame, frame.f_code.co_filename, line, frame.f_code.co_name, names)

    for loss in details.losses()[-1:]:
        steps.run.curves.put("loss", step.number, float(loss))
    for frame, line in due:
        missed.reached(frame.f_code.co_filename, line)
        rebuilt_frames.visit(
            [place_of(frame, line)], lambda _: None
        )  # the breakpoint does the rest
    details.stack_of = lambda op: [place_of(*at) for at in notes.stacks.get(op, ())]
    steps.events.on_session_step(step, details)


def _breakpoints(notes: Notes, ops: set[Any]) -> list[tuple[FrameType, int]]:
    table = conditions.breakpoints()
    if not table:
        return []
    running = {(frame, frame.f_lineno) for frame in places.outward(inspect.currentframe())}
    built = {at for op in ops for at in notes.stacks.get(op, ())} | notes.passed_over
    due = {
        (frame, line)
        for frame, line in built - running
        if line in table.get(user_code.canonical(frame.f_code.co_filename), ())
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


def _shown_at(due: list[tuple[FrameType, int]], running: set[Any]) -> set[Any]:
    return {tensor for frame, _ in due for tensor in _tensors(frame) if _is_free(tensor, running)}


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
