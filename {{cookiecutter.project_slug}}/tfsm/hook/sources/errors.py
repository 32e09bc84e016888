"""An error that ends the script: name its record, its batch or the op that cut the gradients."""

from __future__ import annotations

import re
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from ..checks import no_gradient
from ..checks.facts import Finding
from ..checks.look import Look
from ..data import feeds, records, walk
from ..data.arrays import Given
from ..debugger import failures, places, values
from ..debugger.values import Unknown
from ..protocol import diagnostics, state
from ..rerun import pipelines, rerun
from ..rerun.evidence import Evidence
from ..rerun.safety import Unrepeatable
from ..tracing.functions import Call
from . import ledger
from .counting import Step

LABEL = r"label value of (-?\d+) which is outside the valid range of \[0, (\d+)\)"
INDEX = r"indices(?:\[[\d,]*\])? = (-?\d+) is not in \[0, (\d+)\)"
NO_BATCH = "the pipeline failed before it gave one"
LONGEST_MESSAGE = 300
Stack = list[places.Place]


@dataclass
class Failure:
    """Of a graph, or of an eager step."""

    error: BaseException
    step: Step
    call: Call | None = None
    usual_rows: int = 0
    given: Given | None = field(default_factory=lambda: state.here.given)
    dataset: Any = field(default_factory=feeds.current)

    def is_behind(self, error: BaseException) -> bool:
        text = getattr(self.error, "message", str(self.error))
        return error is self.error or text.strip()[:200] in str(error)


def explain(error: BaseException, failure: Failure | None) -> str:
    """Report it, with a stop. Give the finding's first line, or nothing if there is none."""
    if not (state.job.all_rules or state.job.record or state.job.replay):
        return ""
    found: tuple[Step, Finding | None, BaseException] | None = None
    with diagnostics.swallowed("find the cause of an error", Exception):
        if state.job.all_rules and (dataset := feeds.that_raised(error)) is not None:
            step = Step(Unknown(NO_BATCH), number=state.step_number, unknown=NO_BATCH)
            found = step, *_in_pipeline(error, dataset)
        elif failure and failure.is_behind(error):
            found = failure.step, *_in_step(error, failure)
    if not found:
        if not (failure and failure.is_behind(error)):
            return ""
        found = failure.step, None, error  # the search has failed, but the step is known
    step, finding, origin = found
    cause = finding or Finding("The step failed", rerun.describe(origin), [], "error")
    cause.stack = cause.stack or _joined(*map(failures.user_stack, (origin, error)))
    with state.setting(shown=step):
        described = ledger.describe(cause, step.number)
        if step.take and (command := ledger.record(described)):
            state.closing_lines.append(f"Step {step.number} is recorded. {command}")
        is_told = state.job.replay or (finding and state.job.all_rules)
        reported = ledger.report(cause, step.number, origin) if is_told else None
    if step.take and not reported:
        state.findings.append(described)  # for a job's failure reason
    return reported.message.splitlines()[0] if reported else ""


def fail_again_in_pipeline(error: BaseException) -> BaseException | None:
    """Where no rule is on: the error as raised in the user's function."""
    with diagnostics.swallowed("find the element that failed", Exception):
        dataset = feeds.that_raised(error)
        return None if dataset is None else _in_pipeline(error, dataset)[1]
    return None


def _in_pipeline(error: BaseException, dataset: Any) -> tuple[Finding | None, BaseException]:
    outer, in_python = failures.user_stack(error), pipelines.raised_in_python(error)
    item = feeds.search(dataset, lambda item: item.has_failed, is_exact=False)
    if isinstance(item, str):
        cause = f"{_gist(in_python or error)} The element has no index, as {item}."
        stack = failures.user_stack(in_python) + outer if in_python else outer
        return Finding("The data pipeline failed", cause, stack, "bad-record"), in_python or error
    if item.usual:
        return _misfit(item.inputs[0], item.usual, outer), error
    origin = in_python
    if not origin and item.link.kind in ("Map", "Filter"):
        origin = rerun.fail_again(records.call_of(item))
    stack = failures.user_stack(origin := failures.unwrapped(origin or error))
    record = walk.record_of(item) or "a batch of it"
    cause = f"It failed on {record}: {_gist(origin if stack else item.error or error)}"
    fix = f"Repair or remove that record. {records.COUNTING}"
    return Finding(
        "The data pipeline failed", cause, _joined(stack, outer), "bad-record", fix
    ), origin


def _misfit(odd: walk.Item, usual: walk.Item, outer: Stack) -> Finding:
    shapes = next(pair for pair in zip(walk.shapes(odd), walk.shapes(usual)) if pair[0] != pair[1])
    cause = f"It is from {walk.record_of(odd)}, and has shape {shapes[0]}, not {shapes[1]}."
    stack: Stack = []
    if odd.link.kind == "Map":
        with diagnostics.swallowed("run a map function eagerly", Unrepeatable):
            ops = rerun.replay(records.call_of(odd), None).ops
            stack = next((op.stack for op in reversed(ops) if op.stack), [])
    fix = "Give all one shape: fix the channels and the size when decoding, or use padded_batch."
    return Finding("An element cannot be batched", cause, _joined(stack, outer), "bad-record", fix)


def _in_step(error: BaseException, failure: Failure) -> tuple[Finding | None, BaseException]:
    step, outer = failure.step, failures.user_stack(error)
    evidence, origin = step.evidence or Evidence(step.batch), error
    if failure.call:
        with step.entry.rewound() if step.entry else nullcontext():
            origin = rerun.fail_again(failure.call, evidence) or error
        step.evidence = evidence
    origin = failures.unwrapped(origin)
    stack = _joined(failures.user_stack(origin), outer)
    if "No gradients provided" in str(error) and evidence.taken:
        return no_gradient.find(Look(evidence, lambda _: True)), error
    finding = _out_of_range(error, failure, evidence, stack) or _short(
        error, failure, evidence, stack
    )
    if not finding and failure.call and isinstance(origin, tf.errors.OpError):
        finding = Finding("The step failed", _gist(origin), stack, "error")
    return finding, origin


def _out_of_range(
    error: BaseException, failure: Failure, evidence: Evidence, stack: Stack
) -> Finding | None:
    label, index = re.search(LABEL, str(error)), re.search(INDEX, str(error))
    if not (match := label or index):
        return None
    bad, size = map(int, match.groups())
    parts = [p for p in values.parts(failure.step.batch) if values.shape(p)]
    holding = [p for p in parts if (values.array(p) == bad).any()]
    if not holding:
        return None
    where = records.name_cell(
        failure.step.batch,
        holding[-1 if label else 0],
        lambda array: array == bad,
        failure.given,
        stack,
        failure.dataset,
    )
    if label:
        head = next(
            (
                f" of layer {c.layer.name}"
                for c in reversed(evidence.layers)
                if hasattr(c.layer, "units")
            ),
            "",
        )
        damage = f"Label {bad} is out of range"
        cause = f"The {size} units{head} allow 0 to {size - 1}. {where}"
        fix = "Number the classes from 0, and give the last layer one unit for each."
    else:
        damage, cause = f"The id {bad} is out of range", f"The table has {size} rows. {where}"
        fix = "Make the table one larger than the largest id, or map unknown ids to one row."
    return Finding(damage, f"{cause} {records.COUNTING}", stack, "out-of-range", fix)


def _short(
    error: BaseException, failure: Failure, evidence: Evidence, stack: Stack
) -> Finding | None:
    rows, usual = values.rows(failure.step.batch), failure.usual_rows
    if not 0 < rows < usual:
        return None
    cause = f"This batch has {rows} rows, and the earlier ones had {usual}. {_gist(error)}"
    for op in (op for op in evidence.ops if op.kind == "Reshape" and not op.in_gradient):
        before, after = values.shape(op.inputs[0]), values.shape(op.outputs[0])
        if op.stack and (*before[:1], *after[:1]) == (rows, usual):
            cause += f" This line has reshaped it from {before} to {after}."
            stack = _joined(op.stack, stack[-1:])
            break
    fix = "Take the batch size from tf.shape(x)[0], or batch with drop_remainder=True."
    return Finding("A short last batch has failed", cause, stack, "short-batch", fix)


def _joined(inner: Stack, outer: Stack) -> Stack:
    known = {place.frame for place in inner}
    return inner + [place for place in outer if place.frame not in known]


def _gist(error: BaseException) -> str:
    """TensorFlow's own sentence, without the nodes and the stacks around it."""
    text = re.sub(rerun.COLOURS, "", getattr(error, "message", "") or str(error))
    text = re.sub(r"\{\{.*?\}\}|\[\[.*?\]\]|\[Op:.*?\]( name: *\S*)?", "", text)
    noise = (
        "Graph execution",
        "Detected at",
        "File ",
        "Exception encountered",
        "Node:",
        "in user code",
    )
    lines = (line for line in text.splitlines() if line.strip() and not line.startswith("    "))
    gist = next((line.strip() for line in lines if not line.strip().startswith(noise)), "")
    return gist[:LONGEST_MESSAGE].rstrip(". ") + "."
