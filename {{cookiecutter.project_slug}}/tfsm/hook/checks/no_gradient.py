"""A weight that should be trained gets no gradient, or exactly 0."""

from __future__ import annotations

import tensorflow as tf

from ..debugger import places, values
from ..rerun import made, names, snapshot
from ..rerun.evidence import Op
from ..rerun.snapshot import key_of
from .facts import Finding
from .look import Look, blame, named
from .nan import line_of

CUTS = {
    *("Round", "Rint", "Floor", "Ceil", "Sign", "FloorDiv", "ArgMax", "ArgMin", "Bucketize"),
    *("Greater", "GreaterEqual", "Less", "LessEqual", "Equal", "NotEqual"),
    *("StopGradient", "PyFunc"),
}
PATIENCE, LEAST = 20, 3
UNEXPLAINED = "The loss does not respond to them."
Explanation = tuple[str, list[places.Place], str]  # the cause, its line and its fix


def alive(gradients: values.Pairs) -> list[snapshot.Resource]:
    """The weights whose gradient is other than 0."""
    return snapshot.resources(v for gradient, v in gradients if values.squared(gradient) != 0)


def find(look: Look) -> Finding | None:
    given = {key_of(variable) for _, variable in look.evidence.gradients}
    idle = [key for key in look.trained if key not in look.learning and look.was_fresh(key)]
    is_all = len(idle) == len(look.trained)
    if missing := [key for key in idle if key not in given]:
        explanation, what = _why_none(look, missing, is_all), "no gradient"
    elif any(values.array(loss).any() for loss in look.evidence.losses):
        busy = {id(look.owners.get(key, key)) for key in look.trained if key not in idle}
        missing = [key for key in idle if id(look.owners.get(key, key)) not in busy]
        explanation, what = _why_zero(look, missing, is_all), "a gradient of exactly 0"
    if not (missing and explanation):
        return None
    damage = f"{listed([look.trained[key] for key in missing], 'get')} {what}"
    cause, stack, fix = explanation
    least = PATIENCE if cause == UNEXPLAINED else LEAST
    return Finding(damage, cause, stack, "no-gradient", fix, PATIENCE, least)


def listed(weights: list[object], verb: str) -> str:
    names.introduce(weights)
    first = names.name_of(weights[0])
    if len(weights) == 1:
        return f"The weight {first} {verb}s"
    return f"The weight {first} and {len(weights) - 1} more {verb}"


def _why_none(look: Look, keys: list[int], is_all: bool) -> Explanation | None:
    flow, bits, taken = look.flow, look.bits(keys), look.evidence.taken[-1]
    if cut := _cut(look, bits):
        others = look.bits(look.trained) & ~bits
        if cut.kind == "StopGradient" and not (is_all or flow.in_series(bits, others)):
            return None  # a target or a teacher
        return _explain(cut)
    used = [op for op in flow.forward if op.outputs and flow.origins(op.outputs[0]) & bits]
    if is_all and not any(key_of(variable) in keys for variable in taken.watched):
        cause = "The tape has not seen them used."
        return cause, taken.stack, "Call the model inside the tape's block."
    if not used:
        stack = made.of(look.owners.get(key) for key in keys) or taken.stack
        return "The step does not use them.", stack, "Call their layer, or remove it."
    if any(flow.origins(loss) & bits for loss in look.evidence.losses):
        cause = "A part of the way from them to the loss is not on the tape."
        return cause, taken.stack, "Compute all of the loss inside the tape's block."
    return (
        f"What they give ends at op {used[-1].kind}{named(used[-1])}, and never reaches the loss.",
        line_of(used[-1], look.evidence),
        "Use that result, and keep it a tensor: NumPy and Python numbers leave the tape.",
    )


def _why_zero(look: Look, keys: list[int], is_all: bool) -> Explanation | None:
    if not keys:
        return None
    flow, bits = look.flow, look.bits(keys)
    for product in flow.products if is_all or len(keys) > 1 else ():
        kernel = look.trained.get(product.key) if product.key in keys else None
        if kernel is not None and not values.floats(kernel).any():
            cause = f"The kernel{named(product.op)} is all zeros, so nothing passes through it."
            return cause, blame(product.op), "Use a random initializer, such as the default."
    for op, _ in look.dead_layers(1):
        if flow.origins(op.outputs[0]) & bits:
            cause = f"The ReLU{named(op)} gives 0 for every row."
            return cause, blame(op), "Check its initializers, the inputs' scale and the rate."
    if cut := _cut(look, bits):
        return _explain(cut)
    fix = "Look for a factor of 0, a clip or a saturated activation."
    return (UNEXPLAINED, look.evidence.stack, fix) if is_all else None


def _cut(look: Look, bits: int) -> Op | None:
    """The one that every way from these weights to the loss has passed by."""
    flow = look.flow
    carried: set[int] = set()  # the values that still carry a gradient to them
    last = None
    for op in flow.ops:
        given = [value for value in op.inputs if flow.origins(value) & bits]
        is_source = op.kind.startswith(("Read", "Resource")) and op.outputs
        if is_source and flow.origins(op.outputs[0]) & bits:
            carried.update(map(id, op.outputs))
        elif any(id(v) in carried or isinstance(values.unwrap(v), tf.Variable) for v in given):
            is_whole = op.kind == "Cast" and not op.outputs[0].dtype.is_floating
            if op.kind in CUTS or is_whole:
                last = last if last and op.loss else op
            else:
                carried.update(map(id, op.outputs))
    return None if any(id(loss) in carried for loss in look.evidence.losses) else last


def _explain(cut: Op) -> Explanation:
    kind = "Cast to a whole number" if cut.kind == "Cast" else cut.kind
    cause = f"Op {kind}{named(cut)} has no gradient, and lies between them and the loss."
    return cause, blame(cut), "Use a smooth function there, and keep this one for a metric."
