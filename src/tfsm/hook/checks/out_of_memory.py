"""A tensor does not fit. The step does not run again, as each try waits ten seconds for memory."""

from __future__ import annotations

import math
import re
from typing import Any

import tensorflow as tf

from ..findings.finding import Finding
from ..model import places, user_code
from ..protocol.status import size
from ..rerun import creation_sites
from .check import Check, Results
from .evidence.failed_step import FailedStep, Stack

TENSOR = r"OOM when allocating tensor with shape\[([\d,]*)\] and type (\w+)(?: on \S*device:(\w+))?"
TYPES = {"float": "float32", "double": "float64", "half": "float16"}
FIX = "Lower the batch size, or shrink what reaches this line, as by pooling or shorter sequences."


class OutOfMemory(Check):
    rule, needs_all_rules = "out-of-memory", False

    def on_error(self, failed: FailedStep) -> Results:
        text = str(failed.error)
        if not (found := re.search(TENSOR, text)):
            return
        shape = tuple(map(int, filter(None, found[1].split(","))))
        dtype = tf.as_dtype(TYPES.get(found[2], found[2]))
        layer = _layer(text)
        where = f" in layer {layer.name} ({type(layer).__name__})" if layer is not None else ""
        damage = f"A tensor{where} does not fit into the {found[3] or 'machine'}'s memory"
        cause = (
            f"It has shape {shape} and type {dtype.name}, which is "
            f"{size(math.prod(shape) * dtype.size)}."
        )
        stack = _defined_at(text, failed.outer) or creation_sites.of([layer]) or failed.outer
        yield Finding(damage, cause, stack, self.rule, FIX, error=failed.error)


def _layer(text: str) -> Any:
    """By the node's name, or in eager code by Keras's own words."""
    layers = [each for each in creation_sites.alive() if hasattr(each, "trainable_weights")]
    by_name = {layer.name: layer for layer in layers}  # of two with one name, the later
    node = re.search(r"Detected at node '?([^\s']+)|\{\{node (\S+?)\}\}", text)
    for scope in reversed((node[1] or node[2]).split("/")[:-1]) if node and layers else ():
        # Keras 3 opens each layer's scope twice, and TensorFlow numbers the second.
        unnumbered = re.sub(r"_\d+$", "", scope)
        for name in (unnumbered, scope) if hasattr(layers[-1], "path") else (scope, unnumbered):
            if name in by_name:
                return by_name[name]
    if not (eager := re.search(r"""when calling (?:layer ['"](.+?)['"]|(\w+)\.call)""", text)):
        return None
    if eager[1]:
        return by_name.get(eager[1])
    of_kind = [layer for layer in layers if type(layer).__name__ == eager[2]]
    return of_kind[0] if len(of_kind) == 1 else None


def _defined_at(text: str, outer: Stack) -> Stack:
    """The user's line inside the graph, if the op has one."""
    known = {(place.file, place.line) for place in outer}
    quoted = re.findall(r'File "(.+?)", line (\d+), in (\S+)', text)
    stack = [places.Place(None, file, int(line), name, {}) for file, line, name in quoted[::-1]]
    return [p for p in stack if user_code.is_users(p.file) and (p.file, p.line) not in known][:1]
