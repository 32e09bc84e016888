"""Note which code runs while TensorFlow traces a graph, and so which breakpoints it hides."""

from __future__ import annotations

import dis
import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

import tensorflow as tf

from ..adapters import pausing, tf_private
from ..adapters.graph_copy import Pull, Wanted
from ..debugger import missed
from ..model import places, user_code
from ..model.stash import Stash
from ..model.threads import ThreadState

RUN_ONCE = {"__init__", "build"}
RUN_EACH_TIME = {"call", "__call__", "compute_output_spec", "func_graph_from_py_func"}

editable: weakref.WeakSet[Trace] = weakref.WeakSet()  # those with an `on_edit`


class Trace:
    """What we know of one graph. The graph holds it, so that it ends with the user's model."""

    def __init__(self) -> None:
        self.lines: dict[str, set[int]] = {}  # by canonical file
        self.has_gaps = False  # library code ran untraced, so its lines are missing
        self.gradients = 0  # how often it takes the gradient of variables
        self.graphs: list[Any] = []  # its own, and those inside it
        # Where the user's code can have found the Python values that the graph froze.
        self.codes: dict[CodeType, dict[str, Any]] = {}  # each with its globals
        self._held: dict[int, Callable[[], object]] = {}  # by id
        # By id. Losses and optimizers are among them.
        self.layers: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        # Makes an edit of those values count, and gives the words that say how.
        self.on_edit: Callable[[], str] | None = None
        self.wanted: list[Wanted] = []  # further outputs, such as its loss
        self.pulls = 0  # how often it takes a batch from an iterator
        self.pull: Pull | None = None  # the latest, if that iterator is one of its arguments
        self.notes: dict[str, Any] = {}  # for those who watch it being traced
        self.stash = Stash()

    @property
    def is_users(self) -> bool:
        return bool(self.codes)

    @property
    def trains(self) -> bool:
        return self.gradients > 0

    @property
    def held(self) -> list[object]:
        return [reference() for reference in self._held.values()]

    def hold(self, thing: object) -> None:
        """Weakly where it can be, or a graph would keep the object that owns it alive."""
        self._held[id(thing)] = (
            weakref.ref(thing) if type(thing).__weakrefoffset__ else lambda: thing
        )

    def add_code(
        self, code: CodeType, nested: bool = False, names: dict[str, Any] | None = None
    ) -> None:
        """AutoGraph rewrites a function's nested ones with it, so they are never seen running."""
        lines = {line for _, line in dis.findlinestarts(code) if line}
        # A breakpoint on the `def` line belongs to the code that defines the function.
        lines = lines - {code.co_firstlineno} or lines
        self.lines.setdefault(user_code.canonical(code.co_filename), set()).update(lines)
        if user_code.is_users(code.co_filename):
            self.codes[code] = names or {}
        for constant in code.co_consts if nested else ():
            if isinstance(constant, CodeType):
                self.add_code(constant, nested, names)

    def include(self, other: Trace) -> None:
        """Of a function that is called in it. Each call takes its own batch."""
        self.pulls += other.pulls
        if any(graph is known for graph in other.graphs[-1:] for known in self.graphs):
            return
        self._add_lines(other)
        self.has_gaps |= other.has_gaps
        self.gradients += other.gradients
        self.graphs += other.graphs
        self.notes.update(other.notes)
        self.codes.update(other.codes)
        self._held.update(other._held)
        self.layers.update(other.layers)

    def breakpoint(self) -> str:
        """The place of a breakpoint in this trace, if there is one or may be one."""
        anywhere = set(map(user_code.canonical, self._files_in_gaps()))
        for file, line, place in missed.each_breakpoint():
            if line in self.lines.get(file, ()) or file in anywhere:
                return place
        return ""

    @contextmanager
    def filling_gaps(self) -> Iterator[None]:
        """An eager run shows whether a breakpoint that came later is in its library code."""
        if not self._files_in_gaps():
            yield
            return
        with _noting(Trace()) as whole:
            yield
        self._add_lines(whole)
        self.has_gaps = False

    def _files_in_gaps(self) -> list[str]:
        files = pausing.library_breakpoints() if self.has_gaps else []
        return [file for file in files if not is_machinery(file)]

    def _add_lines(self, other: Trace) -> None:
        for file, lines in other.lines.items():
            self.lines.setdefault(file, set()).update(lines)


class _Current(ThreadState):
    trace: Trace | None = None  # that is being made
    arguments: Sequence[Any] = ()  # of its function
    call: Any = None  # the Call of a tf.function that is under way


current = _Current()


@contextmanager
def noting_code(trace: Trace) -> Iterator[None]:
    trace.has_gaps = pausing.is_idle()
    try:
        with _noting(trace):
            yield
    finally:
        for file, lines in trace.lines.items():
            if user_code.is_users(file):
                missed.traced(file, lines)


@contextmanager
def _noting(trace: Trace) -> Iterator[Trace]:
    seen: set[int] = set()

    def profile(frame: FrameType, event: str, _: object) -> None:
        if event != "call" or id(code := frame.f_code) in seen:
            return
        file = code.co_filename
        if is_machinery(file) or code.co_name == "<module>":
            seen.add(id(code))
        elif not runs_once(frame):
            trace.add_code(code, names=frame.f_globals)
            if user_code.is_users(file) or file in places.rewritten_files:
                for given in frame.f_locals.values():
                    if not issubclass(type(given), tf.Tensor):
                        trace.hold(given)
            else:
                seen.add(id(code))

    with pausing.profiled(profile):
        yield trace


def breakpoint_in(code: CodeType) -> str:
    trace = Trace()
    trace.add_code(code, nested=True)
    return trace.breakpoint()


def of(graph: Any) -> Trace | None:
    return getattr(graph, "tfsm_trace", None)


def attach(trace: Trace, graph: Any) -> Trace:
    trace.graphs.append(graph)
    graph.tfsm_trace = trace
    return trace


@functools.cache
def is_machinery(filename: str) -> bool:
    return filename.startswith((tf_private.FOLDER, "<")) or user_code.is_ours(filename)


def runs_once(frame: FrameType) -> bool:
    """Is this inside a constructor or a `build`, which an eager step would not run again?"""
    for caller in places.outward(frame):
        name = caller.f_code.co_name
        if name in RUN_ONCE or name in RUN_EACH_TIME:
            return name in RUN_ONCE
    return False
