"""`tfsm` in the Variables pane: the step in hand, with its batch, weights and gradients."""

from __future__ import annotations

import functools
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

from ..adapters import keras_private, pydevd_private
from ..history.history import CHEAP
from ..history.step_log import kept_outputs
from ..model import curves, values
from ..model.run import Run
from ..model.threads import ThreadState, here
from ..model.values import Unknown
from ..protocol.console import say_once
from ..protocol.findings import Reported
from ..rerun import effects, names, rerun, sandbox, snapshot
from ..rerun.effects import Unrepeatable
from ..rerun.op_log import OpLog, Until
from ..sources import scaling
from ..sources import step as steps
from ..sources.step import Step
from ..tracing.calls import Call
from .layer_table import Layer, Layers

AHEAD = "this code runs on a thread of TensorFlow's, which may be ahead of the steps"
NO_STEP = "no step is in hand"
TOLERANCE = 1e-3


class _Current(ThreadState):
    finding: Reported | None = None  # that this thread has stopped for


current = _Current()


class Named(dict[str, Any]):
    def __repr__(self) -> str:
        return f"{len(self)} by name"


class TrainingStep:
    """The step that is running, or the last one that ran."""

    def __init__(self, run: Run, step: Step) -> None:
        self._curves = run.curves
        self.step = step.number
        self.batch = step.batch
        self.finding = current.finding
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
            if call := step.call:
                if draws := effects.of(call).draws:
                    say_once(f"tfsm.layers is from a run with other random numbers: it {draws}.")
                return Layers.of(_run_again(step, call, to_the_end=True, may_draw=True))
        except Unrepeatable as problem:
            why = f"the step cannot run again, as {problem}"
        return Layers.of(step.op_log) if step.op_log else Unknown(step.unknown or why)

    @property
    def history(self) -> Named:
        return Named({name: self._curves.series(name) for name in curves.NAMES})

    @functools.cached_property
    def _results(self) -> tuple[Any, values.Pairs | Unknown]:
        step = self._step
        try:
            return (step.loss, step.gradients) if _is_at_hand(step) else _loss_and_gradients(step)
        except Unrepeatable as why:
            return Unknown(why), Unknown(why)

    def _listed(self) -> dict[str, object]:
        """What the pane shows when it opens this. It would otherwise read every property."""
        size = snapshot.size_of(self._step.weights)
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


def of(run: Run, latest: Step | None) -> TrainingStep | None:
    step = steps.current.shown or latest
    if step and here.in_pipeline:
        step = Step(step.number, None, Unknown(AHEAD), step.weights, unknown=AHEAD)
    if current.finding and not step:
        step = Step(run.step, None, Unknown(NO_STEP), unknown=NO_STEP)
    return TrainingStep(run, step) if step else None


def _is_at_hand(step: Step) -> bool:
    has_more = step.sandbox and step.differentiated < step.sandbox.trace.gradients
    return step.loss is not None and not has_more


def _run_again(step: Step, call: Call, to_the_end: bool, may_draw: bool = False) -> OpLog:
    """To the end, it measures how each weight has moved."""
    known = effects.of(call)
    if not (may_draw or known.lasts) and known.draws:
        raise Unrepeatable(f"it {known.draws}")
    if step.sandbox and (step.sandbox.edited or step.sandbox.has_edited_python):
        raise Unrepeatable("it has been edited")
    log = OpLog(None, Until.END if to_the_end else Until.GRADIENTS, has_ops=False)
    log.moves = {} if to_the_end else None
    with ExitStack() as stack, here.set(stopped=False), sandbox.current.set(sandbox=None):
        if step.sandbox or (step.has_run and not known.lasts):
            stack.enter_context(step.sandbox.at_start() if step.sandbox else step.rewound())
        # In another thread, out of sight of the tape and the replica that may be open in this one.
        with ThreadPoolExecutor(1, initializer=keras_private.threads_settings()) as pool:
            pool.submit(rerun.rerun, call, log).result()
    if log.has_drawn:
        raise Unrepeatable("its Python draws random numbers, which the graph froze")
    return log


def _loss_and_gradients(step: Step) -> tuple[Any, values.Pairs]:
    if step.unknown or not step.call:
        raise Unrepeatable(step.unknown or "the step has not yet taken its gradient")
    try:
        log = _run_again(step, step.call, to_the_end=step.has_run)
    except Unrepeatable as why:
        if step.loss is not None:
            return step.loss, step.gradients
        raise Unrepeatable(f"the step cannot run again, as {why}") from None
    outputs = step.logged.outputs if step.logged and step.has_run else []
    if not values.are_close(outputs, kept_outputs(log.result), TOLERANCE):
        raise Unrepeatable("an eager run of the step gives other values than its graph")
    if not log.losses:
        raise Unrepeatable("the step uses no GradientTape")
    return log.losses[-1], log.gradients
