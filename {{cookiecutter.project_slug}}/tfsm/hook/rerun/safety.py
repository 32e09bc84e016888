"""What a graph does besides giving its result, and so whether it can run again."""

from __future__ import annotations

import functools
from typing import Any

import tensorflow as tf

from ..adapters import tf_private
from ..protocol import state
from ..tracing import functions
from ..tracing.functions import Call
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
PULLS = "pulls its own batch"
LASTING = {
    PULLS: (
        "IteratorGetNext",
        "MultiDeviceIteratorGetNext",
        "ReduceDataset",
        "QueueDequeue",
    ),
    "changes a table or a queue": ("LookupTableInsert", "LookupTableRemove", "QueueEnqueue"),
    "writes a file": ("WriteFile", "Save"),
}
FILE_WORDS = ("open", "save", "savez", "savetxt", "savefig", "to_csv", "write_text", "write_bytes")
Variables = tuple[list[Resource], list[Resource]]  # those that a call uses, and those it writes


class Unrepeatable(Exception):
    """Its text is a clause that says why."""


class Effects:
    def __init__(self, trace: Trace, graph: Any) -> None:
        self._trace, self._graph = trace, graph
        self.variables: Variables | None = None
        # What the graph froze. Only a stop has use for it.
        slots = PythonState(trace).slots if state.job.debugger and trace.is_users else {}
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
        return next(filter(None, (self._doing(*effect) for effect in LASTING.items())), "")

    @functools.cached_property
    def uses_streams(self) -> str:
        """The same in its Python, which the graph does not run but an eager run does."""
        python = PythonState(self._trace)
        for name in (*python.streams, *FILE_WORDS):
            if places := python.mentions.places.get(name):
                return f"uses `{name}` at {places[0]}"
        return ""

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
                    if state.is_users(frame.filename) and self._holds(frame):
                        return f"{words} at {state.short(frame.filename, frame.lineno)}"
        return words

    def _holds(self, frame: Any) -> bool:
        """An op's stack goes on into the code that started the tracing."""
        lines = self._trace.lines.get(state.canonical(frame.filename), ())
        return frame.lineno in lines or not state.job.runs_aside


def effects(trace: Trace, graph: Any) -> Effects:
    trace.effects = trace.effects or Effects(trace, graph)
    return trace.effects


def variables(call: Call) -> Variables:
    if call.graph is None:
        return [], []
    known = effects(call.trace, call.graph)
    if not any(getattr(tensor, "dtype", None) is tf.resource for tensor in call.inputs):
        known.variables = known.variables or _sort_out(call, known, known.captured)
        return known.variables
    leaves = tf.nest.flatten((call.arguments, call.keywords))
    given = snapshot.resources(leaf for leaf in leaves if isinstance(leaf, tf.Variable))
    return _sort_out(call, known, {**known.captured, **{r.key: r for r in given}})


def _sort_out(call: Call, known: Effects, by_key: dict[int, Resource]) -> Variables:
    inputs = enumerate([*call.inputs, *call.captured])
    used = [(index, by_key[id(handle)]) for index, handle in inputs if id(handle) in by_key]
    return [r for _, r in used], [r for index, r in used if index not in known.read_only]


def require_eager_run(call: Call) -> None:
    """The one check of whether a step can run again, aside."""
    if not call.can_run_eagerly:
        raise Unrepeatable("the script calls its concrete function")
    if lasting := effects(call.trace, call.graph).lasts:
        raise Unrepeatable(f"it {lasting}")


def written_by(trace: Trace, graph: Any) -> list[Resource]:
    """For a graph that is given no variable as an argument."""
    captured = list(graph.external_captures)
    inputs = graph.inputs[: len(graph.inputs) - len(captured)]
    return variables(Call(None, (), {}, trace, graph, inputs, captured))[1]
