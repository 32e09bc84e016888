"""`tfsm` in the Variables pane: the step in hand, with its batch, weights and gradients."""

from __future__ import annotations

import functools
from contextlib import ExitStack
from typing import Any

from ..debugger import values
from ..debugger.values import Unknown
from ..private import pydevd_private
from ..replay import names, rerun, snapshot
from ..replay.recorder import CHEAP, kept_outputs
from ..replay.safety import Unrepeatable
from ..shared import state
from ..shared.state import here
from . import scaling
from .counting import Clock, Step

AHEAD = "this code runs on a thread of TensorFlow's, which may be ahead of the steps"
TOLERANCE = 1e-3


class Named(dict[str, Any]):
    def __repr__(self) -> str:
        return f"{len(self)} by name"


class TrainingStep:
    """The step that is running, or the last one that ran."""

    def __init__(self, step: Step) -> None:
        self.step = step.number
        self.batch = step.batch
        self._step = step

    def __repr__(self) -> str:
        return f"step {self.step}: batch, weights, loss, gradients"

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
            name: closed(self, name) if closed and not is_quick else getattr(self, name)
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
Named.__name__ = _ClosedNamed.__name__ = "dict"
# Each with what stands for it, if it is dear to compute.
MEMBERS = {"step": None, "batch": None, "weights": None, "loss": _Closed, "gradients": _ClosedNamed}


def install() -> None:
    for kind in (TrainingStep, _Closed, _ClosedNamed):
        pydevd_private.list_members(kind, kind._listed)


def of(clock: Clock) -> TrainingStep | None:
    step = here.shown or clock.latest
    if step and here.in_pipeline:
        step = Step(Unknown(AHEAD), None, step.variables, number=step.number, unknown=AHEAD)
    return TrainingStep(step) if step else None


def _is_at_hand(step: Step) -> bool:
    has_more = step.aside and step.differentiated < step.aside.trace.gradients
    return step.loss is not None and not has_more


def _run_aside(step: Step) -> tuple[Any, values.Pairs]:
    if step.unknown or not step.call:
        raise Unrepeatable(step.unknown or "the step has not yet taken its gradient")
    with ExitStack() as stack, state.setting(stopped=False, aside=None):
        try:
            if step.aside and (step.aside.edited or step.aside.has_edited_python):
                raise Unrepeatable("it has been edited")
            if (
                start := step.aside.at_start()
                if step.aside
                else step.entry and step.entry.rewound()
            ):
                stack.enter_context(start)
            evidence = rerun.glance(step.call, to_the_end=not step.aside)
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
