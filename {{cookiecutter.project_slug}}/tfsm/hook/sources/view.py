"""`tfsm` in the Variables pane: the step in hand, with its batch, weights and gradients."""

from __future__ import annotations

import functools
from contextlib import ExitStack
from typing import Any

from ..adapters import pydevd_private
from ..debugger import values
from ..debugger.values import Unknown
from ..protocol import history, state
from ..protocol.console import say_once
from ..protocol.state import here
from ..rerun import names, rerun, safety, snapshot
from ..rerun.evidence import Evidence
from ..rerun.recorder import CHEAP, kept_outputs
from ..rerun.safety import Unrepeatable
from ..tracing.functions import Call
from . import scaling
from .counting import Clock, Step
from .layer_table import Layer, Layers

AHEAD = "this code runs on a thread of TensorFlow's, which may be ahead of the steps"
NO_STEP = "no step is in hand"
TOLERANCE = 1e-3


class Named(dict[str, Any]):
    def __repr__(self) -> str:
        return f"{len(self)} by name"


class TrainingStep:
    """The step that is running, or the last one that ran."""

    def __init__(self, step: Step) -> None:
        self.step = step.number
        self.batch = step.batch
        self.finding = here.finding
        self._step = step

    def __repr__(self) -> str:
        return f"step {self.step}: batch, weights, loss, gradients, layers, history"

    @functools.cached_property
    def weights(self) -> Named:
        weights = map(values.unwrap, self._step.variables)
        return Named(names.by_name([(weight, weight) for weight in weights if weight.trainable]))

    @property
    def loss(self) -> Any:
        return scaling.undone(self._results[0])

    @property
    def gradients(self) -> Named | Unknown:
        names.introduce(self._step.variables)
        pairs = self._results[1]
        if isinstance(pairs, Unknown):
            return pairs
        return Named(names.by_name([(scaling.undone(value), weight) for value, weight in pairs]))

    @functools.cached_property
    def layers(self) -> Layers | Unknown:
        step = self._step
        why = "the step is not being recorded"
        try:
            if call := step.call or step.inference:
                if draws := safety.effects(call.trace, call.graph).draws:
                    say_once(f"tfsm.layers is from a run with other random numbers: it {draws}.")
                return Layers.of(_glance(step, call, to_the_end=True, may_draw=True))
        except Unrepeatable as problem:
            why = f"the step cannot run again, as {problem}"
        return Layers.of(step.evidence) if step.evidence else Unknown(step.unknown or why)

    @property
    def history(self) -> Named:
        return Named({name: state.history.series(name) for name in history.NAMES})

    @functools.cached_property
    def _results(self) -> tuple[Any, values.Pairs | Unknown]:
        step = self._step
        try:
            return (step.loss, step.gradients) if _is_at_hand(step) else _run_aside(step)
        except Unrepeatable as why:
            return Unknown(why), Unknown(why)

    def _listed(self) -> dict[str, object]:
        """What the pane shows when it opens this. It would otherwise read every property."""
        size = snapshot.size_of(snapshot.resources(self._step.variables))
        is_quick = size <= CHEAP or _is_at_hand(self._step) or not self._step.call
        return {
            name: closed(self, name)
            if closed and (not is_quick or name == "layers")
            else getattr(self, name)
            for name, closed in MEMBERS.items()
        }


class _Closed:
    def __init__(self, view: TrainingStep, name: str) -> None:
        self._view, self._name = view, name

    def __repr__(self) -> str:
        return "computed when you open it"

    def _listed(self) -> dict[str, object]:
        value = getattr(self._view, self._name)
        if isinstance(value, dict):
            return {repr(name): member for name, member in value.items()}
        return {"value": value}


class _ClosedNamed(_Closed):
    pass


# PyCharm's views evaluate `parent[key]` under a type of this name, and else `parent.key`.
Named.__name__ = Layers.__name__ = _ClosedNamed.__name__ = "dict"
# Each with what stands for it, if it is dear to compute.
MEMBERS = {
    "step": None,
    "batch": None,
    "weights": None,
    "loss": _Closed,
    "gradients": _ClosedNamed,
    "layers": _ClosedNamed,
    "history": None,
    "finding": None,
}


def install() -> None:
    for kind in (TrainingStep, _Closed, _ClosedNamed):
        pydevd_private.list_members(kind, kind._listed)
    pydevd_private.list_members(Layer, Layer.listed)


def of(clock: Clock | None) -> TrainingStep | None:
    step = here.shown or (clock.latest if clock else None)
    if step and here.in_pipeline:
        step = Step(Unknown(AHEAD), None, step.variables, number=step.number, unknown=AHEAD)
    if here.finding and not step:
        step = Step(Unknown(NO_STEP), number=state.step_number, unknown=NO_STEP)
    return TrainingStep(step) if step else None


def _is_at_hand(step: Step) -> bool:
    has_more = step.aside and step.differentiated < step.aside.trace.gradients
    return step.loss is not None and not has_more


def _glance(step: Step, call: Call, to_the_end: bool, may_draw: bool = False) -> Evidence:
    with ExitStack() as stack, state.setting(stopped=False, aside=None):
        if step.aside and (step.aside.edited or step.aside.has_edited_python):
            raise Unrepeatable("it has been edited")
        if start := step.aside.at_start() if step.aside else step.entry and step.entry.rewound():
            stack.enter_context(start)
        return rerun.glance(call, to_the_end, may_draw)


def _run_aside(step: Step) -> tuple[Any, values.Pairs]:
    if step.unknown or not step.call:
        raise Unrepeatable(step.unknown or "the step has not yet taken its gradient")
    try:
        evidence = _glance(step, step.call, to_the_end=bool(step.entry and not step.aside))
    except Unrepeatable as why:
        if step.loss is not None:
            return step.loss, step.gradients
        raise Unrepeatable(f"the step cannot run again, as {why}") from None
    outputs = step.entry.outputs if step.entry and not step.aside else []
    if not values.are_close(outputs, kept_outputs(evidence.result), TOLERANCE):
        raise Unrepeatable("an eager run of the step gives other values than its graph")
    if not evidence.losses:
        raise Unrepeatable("the step uses no GradientTape")
    return evidence.losses[-1], evidence.gradients
