"""Calls that train nothing: validation, evaluate(), predict() and a model's own."""

from __future__ import annotations

import functools
import sys
import threading
import weakref
from contextlib import nullcontext
from typing import Any

import tensorflow as tf

from ..adapters import patches, pausing
from ..checks import causes, nan, validation_skew
from ..checks.facts import Finding
from ..checks.flow import Flow
from ..data import records
from ..debugger import places, values
from ..protocol import diagnostics, state
from ..protocol.state import here
from ..rerun import rerun, roles
from ..rerun.evidence import Evidence
from ..rerun.safety import Unrepeatable
from ..rerun.snapshot import Resource
from ..tracing.functions import Call
from . import ledger, metrics
from .counting import Step
from .watch import Watch

NO_STEP = "this call trains nothing"
COMPARED_CALLS = 3  # of one function: it may be given the training data first


class _Inside(threading.local):
    model = False


class Inference:
    def __init__(self, watch: Watch) -> None:
        self._watch, self._inside = watch, _Inside()
        # For each graph or model: the lines from which it has been compared with training.
        self._compared: weakref.WeakKeyDictionary[Any, set[object]] = weakref.WeakKeyDictionary()

    def install_in(self, keras: Any) -> None:
        patches.wrap(keras.Model, "__call__", self._call_model)

    def after(self, call: Call, batch: Any, result: Any, written: list[Resource]) -> None:
        """Of a graph."""
        if self._is_watched():
            with diagnostics.swallowed("check a call that trains nothing", Exception):
                step = _step(call, batch)
                if not self._check(step, call, result, written) and self._is_due(call.trace):
                    self._compare(step, rerun.enter(call, batch))

    def _call_model(self, original: Any, model: Any, /, *arguments: Any, **keywords: Any) -> Any:
        is_inner = here.muted or here.eager or self._inside.model
        if is_inner or not (self._is_watched() and tf.executing_eagerly()):
            return original(model, *arguments, **keywords)
        entered = rerun.Entrance(arguments[:1]) if self._is_due(model) else None
        self._inside.model = True
        try:
            with entered.recording() if entered else nullcontext():
                result = original(model, *arguments, **keywords)
        finally:
            self._inside.model = False
        if values.leaves(result):  # and not a part of another model, which is being made
            call = Call.of_python(functools.partial(original, model), arguments, keywords, None)
            with diagnostics.swallowed("check a model's call", Exception):
                step = _step(call, arguments[:1])
                if not self._check(step, call, result, []) and entered:
                    pausing.call_untraced(self._compare, step, entered)
        return result

    @staticmethod
    def _is_watched() -> bool:
        if not state.guarding or here.in_step or here.in_pipeline:
            return False
        if state.job.only_records or state.job.replay:  # a record holds training steps alone
            return False
        return here.phase in ("evaluate", "predict") or state.step_number > 0

    def _is_due(self, callee: object) -> bool:
        """Should this call's data be compared with the training data?"""
        if not any(training.scales for training in self._watch.trainings):
            return False
        lines = self._compared.setdefault(callee, set())
        if len(lines) >= COMPARED_CALLS or (line := _calling_line()) in lines:
            return False
        lines.add(line)
        return True

    def _check(self, step: Step, call: Call, result: Any, written: list[Resource]) -> bool:
        """Say whether it has given a NaN."""
        losses = rerun.logged_loss(result)
        outputs = [] if losses else values.leaves(result)
        # An Inf in a prediction may be a mask.
        kinds = [*map(values.flaw, losses), *(k for k in map(values.flaw, outputs) if k == "NaN")]
        kind = next(filter(None, kinds), "")
        statistics = rerun.damaged(written)
        spoiled = roles.spoiled_metrics(written)
        if (kind or statistics or spoiled) and _is_awaited():
            what = "the loss" if losses else "the output"
            damage = (
                nan.describe_damage(*statistics[0])
                if statistics and not kind
                else f"{kind} reached {what}"
            )
            self._report_nan(
                step, call, f"{damage} in {_where()}", [] if kind or statistics else spoiled
            )
        return bool(kind or statistics)

    def _report_nan(self, step: Step, call: Call, damage: str, spoiled: list[str]) -> None:
        if spoiled and metrics.is_told(spoiled[0]):
            return
        try:
            step.evidence = evidence = rerun.replay(call, step.batch)
        except Unrepeatable as why:
            finding: Finding | None = Finding(
                damage, f"The call cannot be replayed: {why}.", places.current()
            )
        else:
            is_models = any(
                values.flaw(v) == "NaN" for c in evidence.layers for v in values.leaves(c.output)
            )
            if spoiled and not is_models:
                return metrics.report(spoiled[0], evidence, step)
            damage = f"NaN reached the output in {_where()}" if spoiled else damage
            finding = nan.in_result(evidence, damage) or Finding(damage, nan.NOT_REPRODUCED, [])
        assert finding
        if finding.bad_input is None and step.evidence:
            finding.cause += records.of_first_flawed_row(step.evidence)
        with state.setting(shown=step):
            ledger.report(records.follow(finding), step.number)

    def _compare(self, step: Step, entered: Evidence) -> None:
        scales = _scales(entered)
        entered.forget()
        for training in self._watch.trainings:
            for key in training.scales.keys() & scales.keys():
                trained, now = training.scales[key], scales[key]
                is_told = causes.explains(training.causes, validation_skew.RULE)
                if is_told or not validation_skew.differs(trained, now):
                    continue
                # The training data may have a trend, which the latest batch shows.
                latest = (
                    self._watch.looks.take(training.latest, is_current=False)
                    if training.latest
                    else None
                )
                if validation_skew.differs(
                    _scales(latest).get(key, trained) if latest else trained, now
                ):
                    training.causes.add(validation_skew.RULE)
                    with state.setting(shown=step):
                        ledger.report(validation_skew.finding(trained, now, _where()), step.number)


def _step(call: Call, batch: Any) -> Step:
    return Step(batch, number=state.step_number, unknown=NO_STEP, inference=call)


def _is_awaited() -> bool:
    """Only the first NaN is followed: the next batches, and the next epochs, would repeat it."""
    return state.job.applies("nan") and all(each.rule != "nan" for each in state.findings)


def _scales(evidence: Evidence) -> dict[int, validation_skew.Scale]:
    return validation_skew.scales(evidence, Flow(evidence))


def _calling_line() -> object:
    frames = places.outward(sys._getframe())
    return next(
        ((f.f_code, f.f_lineno) for f in frames if state.is_users(f.f_code.co_filename)), None
    )


def _where() -> str:
    if here.phase == "evaluate" and here.given and here.given.outer:
        return "validation"
    return f"{here.phase}()" if here.phase in ("evaluate", "predict") else "a call outside training"
