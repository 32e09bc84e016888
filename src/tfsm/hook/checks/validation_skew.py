"""A trained model is given data of another scale than it was trained on."""

from __future__ import annotations

import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..findings.finding import Finding, Skipped
from ..model import places, values
from ..model.run import Run
from ..protocol import diagnostics
from ..rerun import rerun
from ..rerun.effects import Unrepeatable
from ..rerun.op_log import OpLog, Until
from ..sources.step import Step
from . import causes
from .check import Check, Results
from .evidence.flow import Flow
from .evidence.progress import Progress
from .evidence.step_facts import StepFacts, is_evenly_spaced
from .nan_in_inference import where

RULE = "validation-skew"
FEWEST_ROWS = 8
FLAT_PICTURE = 14 * 14  # columns
RELATED = 0.4  # a correlation
FIX = "Prepare both with the same code, or move the scaling into the model."


@dataclass(frozen=True)
class Scale:
    """Of what reaches a first kernel."""

    low: float
    high: float
    rms: float
    spread: float
    has_convention: bool  # it is pictures, or a table of unrelated columns

    def __str__(self) -> str:
        return f"{self.low:.3g} to {self.high:.3g}, with an RMS of {self.rms:.3g}"

    @property
    def convention(self) -> str:
        if not self.has_convention or self.high < 0.5:
            return ""
        if self.low < -0.2 and self.rms < 3:
            return "around 0"
        return "0 to 1" if 0 <= self.low <= 0.25 and self.high <= 1.001 else ""


class ValidationSkew(Check):
    rule = RULE

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._trained: weakref.WeakKeyDictionary[Progress, dict[int, Scale]]
        self._trained = weakref.WeakKeyDictionary()

    def on_first_batches(self, facts: StepFacts) -> Results:
        if not self._trained.get(facts.progress):
            self._trained[facts.progress] = _scales(facts.log, facts.flow)
        return ()

    def on_inference(self, step: Step, is_new: bool) -> Results:
        if not (is_new and any(self._trained.values())):
            return
        try:
            scales = _entering(step, step.op_log)
        except Unrepeatable as why:
            yield Skipped(f"a call in {where()} cannot be examined: {why}")
            return
        for progress, known in list(self._trained.items()):
            for key in known.keys() & scales.keys():
                trained, now = known[key], scales[key]
                is_told = progress.training.has_failed or causes.explains(progress.causes, RULE)
                if is_told or not _differs(trained, now):
                    continue
                # The training data may have a trend, which the latest batch shows.
                latest, recent = progress.training.latest, trained
                with diagnostics.swallowed("read the latest batch", Unrepeatable):
                    if latest and (latest.call or latest.op_log):
                        recent = _entering(latest, None if latest.call else latest.op_log).get(
                            key, trained
                        )
                if _differs(recent, now):
                    progress.causes.add(RULE)
                    damage = f"The data in {where()} is scaled unlike the training data"
                    cause = f"At the first kernel it runs from {now}. "
                    cause += f"In training it ran from {trained}."
                    yield Finding(damage, cause, places.current(), RULE, FIX, step=step)


def _scales(log: OpLog, flow: Flow) -> dict[int, Scale]:
    """By the kernel's key. Made-up inputs, such as a grid, have none."""
    found: dict[int, Scale] = {}
    is_picture = any(map(_is_picture, values.parts(log.batch)))
    for product in flow.entrances:
        given = values.floats(product.given).astype(np.float32)
        is_sample = len(given) >= FEWEST_ROWS and not is_evenly_spaced(given[:, 0])
        if product.key not in found and given.std() and (is_sample or is_picture):
            low, high, rms = given.min(), given.max(), np.sqrt(np.mean(given**2))
            found[product.key] = Scale(low, high, rms, given.std(), is_picture or _is_table(given))
    return found


def _differs(trained: Scale, now: Scale) -> bool:
    """By more than a trend does to a split by time."""
    if not (trained.rms > 0 and now.rms > 0 and np.isfinite(now.rms)):
        return False
    size, spread = now.rms / trained.rms, now.spread / max(trained.spread, 1e-12)
    if size >= 30 or (size >= 8 and spread >= 4) or size <= 1 / 20:
        return True
    return len({trained.convention, now.convention} - {""}) == 2


def _entering(step: Step, log: OpLog | None = None) -> dict[int, Scale]:
    if not log:
        assert step.call
        log = rerun.rerun(step.call, OpLog(step.batch, Until.FIRST_KERNEL))
    found = _scales(log, Flow(log))
    if step.call:
        log.forget()
    return found


def _is_table(given: Any) -> bool:
    """Windows of one series, which may drift as a whole, have related columns."""
    if given.ndim != 2 or len(given) < 2 * FEWEST_ROWS or not 3 < given.shape[1] < FLAT_PICTURE:
        return False
    with np.errstate(all="ignore"):
        return bool(np.median(np.abs(np.corrcoef(given.T))) < RELATED)


def _is_picture(part: Any) -> bool:
    shape = values.shape(part)[1:]
    if len(shape) == 1:
        return shape[0] >= FLAT_PICTURE
    return len(shape) == 3 or (len(shape) == 2 and shape[0] == shape[1])
