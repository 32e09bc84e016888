"""Follow a NaN or an Inf back from the damage to where it began.

Going backwards is what spares a -inf mask: it is reached only if it led to the damage.
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
import tensorflow as tf

from ..debugger import places, values
from ..protocol import state
from ..rerun import made, names
from ..rerun.evidence import Evidence, Op
from ..rerun.safety import Unrepeatable
from .facts import Facts, Finding

NOT_REPRODUCED = (
    "A replay of the step did not reproduce it. It may depend on tf.random or tf.nn.dropout, which "
    "draw anew, or on Python that the graph froze; --eager with keras.random replays exactly."
)
IN_UPDATE = "The gradients were finite, so it arose in the update. Check the learning rate."
# These only carry a value, so an Inf that comes from one was put there on purpose.
SOURCES = {"_EagerConst", "Const", "Fill", "Placeholder", "IteratorGetNext"}
VARIABLE_READS = {"ReadVariableOp", "ResourceGather", "VariableV2"}


def find(facts: Facts) -> Finding | None:
    damages = [_in_the_loss(loss) for loss in facts.losses if values.flaw(loss)]
    damages += [describe_damage(*pair) for pair in facts.damaged[:1]]
    suspects = [output for output in facts.outputs if values.flaw(output)]
    if not (damages or suspects):
        return None
    # An output may be a mask or a scaled gradient. With no better knowledge, a scalar is the loss.
    likely = damages + [_in_the_loss(output) for output in suspects if not np.ndim(output)]
    try:
        evidence = facts.examine()
    except Unrepeatable as why:
        cause = f"The step cannot be replayed: {why}."
        return Finding(likely[0], cause, places.current()) if likely else None
    if finding := in_loss(evidence) or in_weights(evidence):
        return finding
    again = [output for output in evidence.outputs if values.flaw(output)]
    if facts.damaged or not again:
        return Finding(likely[0], NOT_REPRODUCED, places.current()) if likely else None
    return explain(evidence, again[0], damages[0]) if damages else None


def _in_the_loss(value: Any) -> str:
    return f"{values.flaw(value)} reached the loss"


def in_loss(evidence: Evidence) -> Finding | None:
    for loss in evidence.losses:
        if values.flaw(loss):
            op = trace_back(evidence, loss)[0]
            if not (op and op.scales_loss):
                return explain(evidence, loss, _in_the_loss(loss))
    return None


def in_weights(evidence: Evidence) -> Finding | None:
    if not evidence.damaged:
        return None
    damage = describe_damage(*evidence.damaged[0])
    for gradient, _ in evidence.gradients:
        if values.flaw(gradient):
            return explain(evidence, gradient, damage)
    written = (given for op in evidence.writes for given in op.inputs if values.flaw(given))
    value = next((given for given in written if id(given) in evidence.producers), None)
    if value is not None:
        return explain(evidence, value, damage)
    return Finding(damage, IN_UPDATE, evidence.stack)


def describe_damage(value: Any, variable: Any) -> str:
    kind = "weight" if variable.trainable else "statistic"
    return f"{values.flaw(value)} reached the {kind} {names.name_of(variable)}"


def trace_back(evidence: Evidence, value: Any) -> tuple[Op | None, Any]:
    """Give the op that made the flaw, or the first to use it and the flawed value from outside."""
    first_user, made_nan = None, None
    value = values.unwrap(value)
    seen = set()
    while (op := evidence.producers.get(id(value))) and op not in seen:
        seen.add(op)
        if op.kind in VARIABLE_READS and (written := _written(evidence, op)) is not None:
            value = written
            continue
        if op.kind in SOURCES or op.kind in VARIABLE_READS:
            break
        # A total that is NaN already says less than the term that is added to it.
        inputs = sorted(op.inputs, key=lambda given: _is_stored(evidence, given))
        flawed = {values.flaw(given): given for given in reversed(inputs)}
        if values.flaw(value) == "NaN" and "NaN" not in flawed:
            made_nan = op
        if not (kind := next((kind for kind in ("NaN", "Inf") if kind in flawed), None)):
            return op, None
        first_user, value = op, flawed[kind]
    return made_nan or first_user, value


def _written(evidence: Evidence, read: Op) -> Any:
    """The flawed value that this very run gave to the variable, as to a metric's total."""
    for op in reversed(evidence.ops[: evidence.ops.index(read)]):
        if op.kind.startswith("Assign") and op.inputs[0] is read.inputs[0]:
            return op.inputs[1] if values.flaw(op.inputs[1]) else None
    return None


def _is_stored(evidence: Evidence, value: Any) -> bool:
    op = evidence.producers.get(id(value))
    while op and op.kind in ("Identity", "Cast") and op.inputs[0] is not value:
        value = op.inputs[0]
        op = evidence.producers.get(id(value))
    return op.kind in VARIABLE_READS if op else isinstance(values.unwrap(value), tf.Variable)


def line_of(op: Op, evidence: Evidence) -> list[places.Place]:
    """The user's line inside the step, or else the one that made the op's layer."""
    stack = op.stack or evidence.stack or places.current()
    running = set(places.outward(sys._getframe()))
    is_outside = state.here.phase and all(place.frame in running for place in stack)
    return made.of(op.stock) or stack if is_outside else stack


def explain(evidence: Evidence, value: Any, damage: str) -> Finding:
    op, outside = trace_back(evidence, value)
    shown = op and (op.forward or op)
    stack = line_of(shown, evidence) if shown else evidence.stack or places.current()
    layer = f" in layer {shown.layer}" if shown and shown.layer else ""
    if outside is not None:
        if _is_stored(evidence, outside):
            cause = f"A weight{layer} was already {values.flaw(outside)} before this step."
            return Finding(damage, cause, stack)
        if rows := _flawed_rows(evidence.batch):
            cause = f"It came in with the input data: {rows}."
            return Finding(damage, cause, places.current(), bad_input=evidence.batch)
    if state.job.only_records and not evidence.ops:
        return Finding(damage, "A replay of the step names the op.", stack)
    if not (op and shown):
        return Finding(damage, "It was made outside the recorded ops. Try --eager.", stack)
    phase = "the gradient of" if op.in_gradient else "the forward pass, in"
    cause = f"It arose in {phase} op {shown.kind}{layer}.{remark(op)}"
    if outside is not None:
        cause += f" That op met a constant {values.flaw(outside)}, such as a mask."
    return Finding(damage, cause, stack)


def remark(op: Op) -> str:
    if op.kind not in ("RealDiv", "Div") or op.in_gradient:
        return ""
    above, below = map(values.array, op.inputs)
    return " It divided 0/0." if ((above == 0) & (below == 0)).any() else ""


def _flawed_rows(batch: Any) -> str:
    named = batch.items() if isinstance(batch, dict) else enumerate(tf.nest.flatten(batch))
    for name, part in named:
        if kind := values.flaw(part):
            array = np.atleast_1d(values.floats(part))
            rows = np.flatnonzero(~np.isfinite(array.reshape(len(array), -1)).all(axis=1))
            more = f" and {len(rows) - 1} more" if len(rows) > 1 else ""
            return f"{kind} in row {rows[0]}{more} of the batch (input {name}; rows count from 0)"
    return ""


def in_result(evidence: Evidence, damage: str) -> Finding | None:
    """For a call that trains nothing, or for a metric."""
    results = values.leaves(evidence.result)
    written = [given for op in evidence.writes for given in op.inputs[1:]]
    flawed = [v for v in (*written, *evidence.outputs, *results) if values.flaw(v)]
    # A metric that was NaN before this run is no lead.
    found = (explain(evidence, v, damage) for v in flawed if _is_new(evidence, v))
    return next(found, explain(evidence, flawed[0], damage) if flawed else None)


def _is_new(evidence: Evidence, value: Any) -> bool:
    outside = trace_back(evidence, value)[1]
    return outside is None or not _is_stored(evidence, outside)
