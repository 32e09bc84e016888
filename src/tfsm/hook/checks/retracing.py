"""A line has its function traced again and again, and that takes most of the time."""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from ..findings.finding import Finding
from ..model import places, user_code, values
from ..model.run import Run
from ..monitor.sample import Sample
from ..protocol.status import duration
from ..tracing.calls import Call
from .check import Check, Results

MOST = 0.5
LEAST_TRACES = 8
LEAST_SECONDS = 0.5
WAITED_SECONDS = 60  # before a note in the midst of a run
PYTHON = (bool, int, float, str)


@dataclass
class _Traces:
    """From one line."""

    stack: list[places.Place]
    began: float
    count: int = 0
    seconds: float = 0
    step: int = 0  # of the latest
    ended: float = 0
    function: Callable[[], Any] = lambda: None
    name: str = ""
    arguments: dict[str, tuple[str, str]] = field(default_factory=dict)
    why: tuple[str, str] = ("", "")  # the cause and the fix


class Retracing(Check):
    rule = "retracing"

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._lines: dict[tuple[str, int], _Traces] = {}

    def on_trace(self, call: Call, seconds: float) -> Results:
        if stack := places.lines():
            now, function = self.run.clock.now(), call.function.python_function
            new = _Traces(stack, now - seconds)
            traces = self._lines.setdefault((stack[0].file, stack[0].line), new)
            arguments = _described(call)
            traces.why = _why(traces, call, arguments) or traces.why
            traces.count, traces.seconds = traces.count + 1, traces.seconds + seconds
            traces.step, traces.ended, traces.arguments = self.run.step, now, arguments
            traces.function = weakref.ref(call.function)
            code = getattr(function, "__code__", None)
            traces.name = code.co_name if code and user_code.is_users(code.co_filename) else ""
        return ()

    def on_tick(self, sample: Sample) -> Results:
        now = self.run.clock.now()
        return self._notes(
            lambda traces: traces.ended - traces.began > WAITED_SECONDS > now - traces.ended
        )

    def on_exit(self) -> Results:
        # One trace for each bucket of lengths comes at the start, and then no more.
        return self._notes(lambda traces: traces.step >= self.run.step / 2)

    def _notes(self, goes_on: Callable[[_Traces], bool]) -> Results:
        for traces in list(self._lines.values()):
            total = self.run.clock.since_training_or(traces.began)
            is_most = traces.seconds > max(MOST * total, LEAST_SECONDS)
            if traces.count >= LEAST_TRACES and is_most and goes_on(traces):
                who = f"{traces.name}()" if traces.name else "The model"
                cause = (
                    f"Those calls took {duration(traces.seconds)} of {duration(total)}. "
                    f"{traces.why[0]}"
                )
                damage = f"{who} has been traced {traces.count} times"
                yield Finding(damage, cause, traces.stack, self.rule, traces.why[1], is_note=True)


def _described(call: Call) -> dict[str, tuple[str, str]]:
    """Each argument's kind and what of it a graph depends on."""
    function = call.function.python_function
    names = list(inspect.signature(function).parameters) if inspect.isroutine(function) else []
    found = {}
    for key, argument in call.named.items():
        name = names[int(key)] if key.isdigit() and int(key) < len(names) else key
        leaves = tf.nest.flatten(argument)
        if plain := [leaf for leaf in leaves if type(leaf) in PYTHON]:
            found[name] = (
                type(plain[0]).__name__,
                repr(argument if plain == [argument] else plain)[:40],
            )
        elif shapes := [str(values.shape(leaf)) for leaf in leaves if hasattr(leaf, "shape")]:
            found[name] = "shape", ", ".join(shapes[:3])
        else:
            found[name] = "object", str(id(argument))
    return found


def _why(traces: _Traces, call: Call, now: dict[str, tuple[str, str]]) -> tuple[str, str] | None:
    if traces.function() is not call.function:
        return (
            "It is a new function each time.",
            "Make the tf.function, or the model, once, outside the loop.",
        )
    for name, (kind, value) in now.items():
        if (earlier := traces.arguments.get(name, ("", ""))[1]) == value:
            continue
        if kind == "shape":
            return (
                f"The shape of `{name}` keeps changing: {earlier}, and then {value}.",
                "Pad to a few lengths, or give the tf.function an input_signature with None there.",
            )
        if kind == "object":
            return f"`{name}` is a new object each time.", "Pass tensors, or the same object."
        return (
            f"`{name}` is a Python {kind}, and each value needs its own graph: {earlier}, "
            f"and then {value}.",
            f"Pass tf.constant({name}).",
        )
    return None
