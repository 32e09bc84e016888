"""A softmax over one unit is always 1."""

from __future__ import annotations

from ..debugger import values
from .facts import Finding
from .flow import VIEWS
from .look import Look, blame, named

RULE = "one-unit-softmax"
FIX = 'For two classes use one "sigmoid" unit with a binary loss, or two units with a softmax.'


def find(look: Look) -> Finding | None:
    flow = look.flow
    kernels = {product.op for product in flow.products}

    def is_one_unit(value: object) -> bool:
        """Not so for attention over one position, or a softmax along another axis."""
        source = flow.maker(value, (*VIEWS, "BiasAdd", "AddV2"))
        return values.shape(value)[-1:] == (1,) and source in kernels

    for op in flow.ops:
        if op.kind in ("Softmax", "LogSoftmax") and is_one_unit(op.inputs[0]):
            cause = "Its output is 1.0 for every row, whatever the weights."
            return Finding(f"A softmax{named(op)} has one unit", cause, blame(op), RULE, FIX)
    for loss in flow.losses:
        if "softmax" in loss.name or "categorical" in loss.name:
            head = flow.maker(loss.predictions)
            if head and is_one_unit(loss.predictions):
                cause = f"{loss.name} takes a softmax over it, which is 1.0 for every row."
                damage = f"The output{named(head)} has one unit"
                return Finding(damage, cause, blame(head), RULE, FIX)
    return None
