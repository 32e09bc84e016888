"""A metric that has turned NaN, while the loss is fine."""

from __future__ import annotations

from typing import Any

from ..checks import nan
from ..checks.facts import Finding
from ..debugger import values
from ..protocol import findings, state
from ..rerun.evidence import Evidence
from . import ledger
from .counting import Step

RULE = "nan-metric"
FIX = "Guard its division, as with tf.math.divide_no_nan, or keep the counts and divide at the end."


def is_told(name: str) -> bool:
    """Or it follows from a NaN that has been."""
    return not state.job.applies(RULE) or any(
        each.rule in findings.FAILING or f"the metric {name} " in each.message
        for each in state.findings
    )


def logged_nan(logs: Any) -> list[str]:
    """The names of those in Keras's logs."""
    named = logs.items() if isinstance(logs, dict) else ()
    return [name for name, value in named if "loss" not in name and values.flaw(value) == "NaN"]


def report(name: str, evidence: Evidence | None, step: Step | None) -> None:
    if is_told(name):
        return
    damage = f"NaN reached the metric {name}"
    finding = evidence and nan.in_result(evidence, damage)
    finding = finding or Finding(
        damage, "That value was given to it here, or in a step that cannot be replayed.", []
    )
    finding.rule, finding.fix = RULE, FIX
    with state.setting(shown=step or state.here.shown):
        ledger.report(finding, step.number if step else state.step_number)
