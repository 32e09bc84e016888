"""What a graph does besides giving its result, and so whether it can run again."""

from __future__ import annotations

import functools
from typing import Any

import tensorflow as tf

from ..adapters import pydevd_private, tf_private
from ..model import user_code
from ..tracing import functions
from ..tracing.calls import Call
from ..tracing.traces import Trace
from . import snapshot
from .python_state import PLAIN, PythonState
from .snapshot import Resource

# Each kind of effect, with the beginnings of its ops' types.
RANDOM = (
    "Random",
    "TruncatedNormal",
    "ParameterizedTruncatedNormal",
    "Multinomial",
    "SampleDistortedBoundingBox",
    "UniformCandidate",
    "LogUniformCandidate",
)
PYTHON = ("PyFunc", "EagerPyFunc")
OUTPUT = ("Print", "Write", "Debug")
PULLS, READS = "pulls its own batch", "reads a dataset or a queue"
FROM_ITERATORS = ("IteratorGetNext", "MultiDeviceIteratorGetNext")
LASTING = {
    READS: ("ReduceDataset", "QueueDequeue"),
    "changes a table or a queue": ("LookupTableInsert", "LookupTableRemove", "QueueEnqueue"),
    "writes a file": ("WriteFile", "Save"),
}
Variables = tuple[list[Resource], list[Resource]]  # those that a call uses, and those it writes


class Unrepeatable(Exception):
    """Its text is a clause that says why."""


class Effects:
    kinds = {PULLS: FROM_ITERATORS, **LASTING}  # noqa: RUF012

    def __init__(self, trace: Trace, graph: Any) -> None:
        self._trace, self._graph = trace, graph
        self.variables: Variables | None = None
        self.written_keys: set[int] = set()
        # What the graph froze. Only a stop has use for it.
        slots = PythonState(trace).slots if pydevd_private.is_attached() and trace.is_users else {}
        self.frozen = {key: s.value for key, s in slots.items() if isinstance(s.value, PLAIN)}

    @functools.cached_property
    def draws(self) -> str:
        """This and the next three give a clause such as "draws at x.py:3", or nothing."""
        return self._doing("draws from tf.random", RANDOM)

    @functools.cached_property
    def calls_python(self) -> str:
        return self._doing("calls Python", PYTHON)

    @functools.cached_property
    def prints(self) -> str:
        return self._doing("prints or writes a summary", OUTPUT)

    @functools.cached_property
    def lasts(self) -> str:
        """What no restoring can take back."""
        if self._graph is not None and functions.spans_hosts(self._graph):
            return "runs on several hosts"
        return next(filter(None, (self._doing(*effect) for effect in self.kinds.items())), "")

    @functools.cached_property
    def beyond_variables(self) -> str:
        """With none of these, the graph itself can run again."""
        return self.lasts or self.draws or self.calls_python or self.prints

    @functools.cached_property
    def read_only(self) -> set[int]:
        return tf_private.read_only_inputs(self._graph)

    @functools.cached_property
    def captured(self) -> dict[int, Resource]:
        found = snapshot.resources(self._graph.variables)
        return {resource.key: resource for resource in found if resource.has_value()}

    def _doing(self, words: str, kinds: tuple[str, ...]) -> str:
        types = functions.op_types(self._graph) if self._graph is not None else ()
        if not any(kind.startswith(kinds) for kind in types):
            return ""
        for graph in self._trace.graphs:
            for op in graph.get_operations():
                for frame in reversed(op.traceback) if op.type.startswith(kinds) else ():
                    if user_code.is_users(frame.filename) and self._holds(frame):
                        return f"{words} at {user_code.short(frame.filename, frame.lineno)}"
        return words

    def _holds(self, frame: Any) -> bool:
        """An op's stack goes on into the code that started the tracing."""
        lines = self._trace.lines.get(user_code.canonical(frame.filename), ())
        return frame.lineno in lines or not self._trace.lines


class _OfFedGraph(Effects):
    kinds = LASTING


def of(call: Call) -> Effects:
    return call.trace.stash.of(_OfFedGraph if call.is_fed else Effects, call.trace, call.graph)


def variables(call: Call) -> Variables:
    if call.concrete is None:
        return [], []
    known = of(call)
    if known.variables:
        return known.variables
    leaves = tf.nest.flatten((call.arguments, call.keywords))
    given = snapshot.resources(leaf for leaf in leaves if isinstance(leaf, tf.Variable))
    by_key = {**known.captured, **{r.key: r for r in given}}
    inputs = enumerate(call.inputs)
    used = [(index, by_key[id(handle)]) for index, handle in inputs if id(handle) in by_key]
    for index, resource in used:
        if resource.size > snapshot.IN_MEMORY:
            users = call.graph.inputs[index].consumers()
            resource.is_table |= any(op.type == "ResourceGather" for op in users)
    found = [r for _, r in used], [r for index, r in used if index not in known.read_only]
    known.variables = None if given else found
    known.written_keys = {resource.key for resource in found[1]}
    return found


def of_function(trace: Trace, concrete: Any) -> Call:
    """For a graph that is given no variable as an argument."""
    return Call(None, (), {}, trace, concrete, [*_arguments(concrete), *concrete.captured_inputs])


def _arguments(concrete: Any) -> list[Any]:
    return list(concrete.inputs[: len(concrete.inputs) - len(concrete.captured_inputs)])
