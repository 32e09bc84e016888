"""What a step is given: a call's arguments, and the names that its loop sets.

A key is "arg:" with an argument's position or name, or a frame's depth with a local's name, which
attributes or the number of a cut may follow.
"""

from __future__ import annotations

from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from ..history import tensors
from ..history.batches import MOST_ITEMS
from ..history.sites import Inputs, Where, is_number
from ..model import places
from ..tracing.calls import Call
from . import cuts, loops
from .loops import Stack

BATCH = "arg:batch"  # of fit()


def where_is_call(call: Call, stack: Stack) -> Where:
    function = getattr(call.function, "python_function", None)
    return f"call of {getattr(function, '__name__', '')}", stack.lines


def where_is_tape(stack: Stack) -> Where:
    return f"tape in {stack.frames[0].f_code.co_name if stack.frames else ''}", stack.lines


def of_call(call: Call) -> Inputs:
    named = call.named.items()
    return {f"arg:{name}": v for name, v in named if is_number(v) or tensors.has_data(v)}


def of_block(frame: FrameType) -> Inputs:
    """The batch is among the locals that a tape's block reads."""
    names = places.read_locals(frame, loops.read_in_block(frame) or ())
    batches = {name: value for name, value in names.items() if _is_batch(value)}
    return {f"0:{name}": value for name, value in cuts.rows(frame, batches).items()}


def with_loops(stack: Stack, given: Inputs) -> Inputs:
    """Add each frame's numbers that a loop may change, and its names for the batch."""
    known, is_innermost = set(map(id, given.values())), True
    for depth, (names, changing) in enumerate(zip(stack.locals, stack.changing)):
        for name, value in names.items():
            is_item = is_innermost and name in changing.targets
            if is_number(value) or id(value) in known or (is_item and _is_batch(value)):
                given[f"{depth}:{name}"] = value
            elif isinstance(value, (np.integer, np.floating)):
                given[f"{depth}:{name}"] = value.item()
        if changing.attributes or "self" in names:
            for path, holder, name in _attributes(names, changing):
                value = holder[name]
                given[f"{depth}:{path}"] = value.item() if isinstance(value, np.generic) else value
        is_innermost = is_innermost and not changing.targets
    return given


def replace(stack: Stack, call: Call | None, change: Callable[[str, Any], Any]) -> None:
    """Put `change(key, value)` in the place of each argument, local and attribute."""
    for depth, (frame, changing) in enumerate(zip(stack.frames, stack.changing)):
        now = dict(frame.f_locals)
        new = {name: change(f"{depth}:{name}", value) for name, value in now.items()}
        places.set_locals(frame, {name: v for name, v in new.items() if v is not now[name]})
        for path, holder, name in _attributes(now, changing):
            holder[name] = change(f"{depth}:{path}", holder[name])
    if call:
        call.change_arguments(lambda name, value: change(f"arg:{name}", value))
    elif stack.frames:
        cuts.put(stack.frames[0], lambda key, value: change(f"0:{key}", value))


def _attributes(names: dict[str, Any], changing: loops.Changing) -> list[tuple[str, Any, str]]:
    """The numbers on `self`, and any that the loop sets: a path, with the dict and key."""
    own = loops.own_names(names.get("self"))
    found = [(f"self.{name}", own, name) for name in own if name[0] != "_"]
    for first, *middle, last in changing.attributes:
        holder = loops.own_names(names.get(first))
        for name in middle:
            holder = loops.own_names(holder.get(name))
        found.append((".".join([first, *middle, last]), holder, last))
    return [each for each in found if isinstance(each[1].get(each[2]), (int, float, np.number))]


def _is_batch(value: Any) -> bool:
    if type(value) not in (tuple, list, dict):
        return tensors.is_data(value)
    if not 0 < len(value) <= MOST_ITEMS:
        return False
    if type(value) is dict:
        return all(type(key) is str and _is_batch(item) for key, item in value.items())
    return all(map(_is_batch, value))
