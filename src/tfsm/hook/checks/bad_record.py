"""A tf.data function fails on one record, or an element cannot be batched."""

from __future__ import annotations

from typing import Any

from ..data import feeds, walk
from ..debugger import failures
from ..findings.finding import Finding
from ..model.values import Unknown
from ..protocol import diagnostics
from ..rerun import pipelines, rerun
from ..rerun.effects import Unrepeatable
from ..rerun.op_log import OpLog
from ..sources.step import Step
from .check import Check, Results
from .evidence import bad_input
from .evidence.failed_step import FailedStep, Stack, gist, joined

NO_BATCH = "the pipeline failed before it gave one"
RULE, DAMAGE = "bad-record", "The data pipeline failed"


class BadRecord(Check):
    rule = RULE

    def on_error(self, failed: FailedStep) -> Results:
        dataset = feeds.that_raised(failed.error)
        if self.run.mode.has_all_rules and dataset is not None:
            finding = _find(failed.error, dataset)
            finding.step = Step(self.run.step, None, Unknown(NO_BATCH), unknown=NO_BATCH)
            yield finding


def origin_of(error: BaseException) -> BaseException | None:
    """Where no rule is on: the error as raised in the user's function."""
    with diagnostics.swallowed("find the element that failed", Exception):
        dataset = feeds.that_raised(error)
        return None if dataset is None else _find(error, dataset).error
    return None


def _find(error: BaseException, dataset: Any) -> Finding:
    outer, origin = failures.user_stack(error), pipelines.raised_in_python(error)
    item = feeds.search(dataset, lambda item: item.has_failed, is_exact=False)
    if isinstance(item, str):
        cause = f"{gist(origin or error)} The element has no index, as {item}."
        stack = failures.user_stack(origin) + outer if origin else outer
        return Finding(DAMAGE, cause, stack, RULE, error=origin or error)
    if item.usual:
        return _misfit(item.inputs[0], item.usual, outer, error)
    if not origin and item.link.kind in ("Map", "Filter"):
        origin = rerun.error_of(walk.call_of(item))
    stack = failures.user_stack(origin := failures.unwrapped(origin or error))
    record = walk.record_of(item) or "a batch of it"
    cause = f"It failed on {record}: {gist(origin if stack else item.error or error)}"
    fix = f"Repair or remove that record. {bad_input.COUNTING}"
    return Finding(DAMAGE, cause, joined(stack, outer), RULE, fix, error=origin)


def _misfit(odd: walk.Item, usual: walk.Item, outer: Stack, error: BaseException) -> Finding:
    shapes = next(pair for pair in zip(walk.shapes(odd), walk.shapes(usual)) if pair[0] != pair[1])
    cause = f"It is from {walk.record_of(odd)}, and has shape {shapes[0]}, not {shapes[1]}."
    stack: Stack = []
    if odd.link.kind == "Map":
        with diagnostics.swallowed("run a map function eagerly", Unrepeatable):
            ops = rerun.rerun(walk.call_of(odd), OpLog(None), strict=False).ops
            stack = next((op.stack for op in reversed(ops) if op.stack), [])
    fix = "Give all one shape: fix the channels and the size when decoding, or use padded_batch."
    damage = "An element cannot be batched"
    return Finding(damage, cause, joined(stack, outer), RULE, fix, error=error)
