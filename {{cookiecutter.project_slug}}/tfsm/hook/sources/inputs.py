"""What a step is given: a call's arguments, and the locals that its loop sets.

A key is "arg:" with an argument's position or name, or a frame's depth with a local's name.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from ..debugger import places
from ..history import tensors
from ..history.flight import Flight, is_number
from ..history.reels import FIT, Inputs, Site, Take
from ..protocol import state
from ..protocol.state import here
from ..rerun import snapshot
from ..tracing.functions import Call
from . import loops

BATCH = "arg:batch"  # of fit()
MOST_ITEMS = 100  # a longer list is no batch
Frames = list[FrameType]  # the user's, innermost first


class Takes:
    """Begins a take for each call or tape that can be recorded."""

    def __init__(self) -> None:
        self.flight = Flight()
        self._fit: tuple[object, Site] = None, ()  # the latest, by a token of its arguments
        self._turn: object = None

    def of_call(self, call: Call) -> Take | None:
        if not can_follow() or not call.function:
            return None
        if here.phase == "fit":
            return self._of_fit(is_eager=False)
        frames = user_frames()
        given = {key: v for key, v in arguments(call).items() if is_number(v) or tensors.leaves(v)}
        return self.flight.begin(call_site(call, frames), _of_loops(frames, given))

    def of_tape(self, caller: FrameType) -> Take | None:
        if not can_follow():
            return None
        if here.phase == "fit":
            return self._of_fit(is_eager=True)
        frames, names = user_frames(), caller.f_locals
        is_users = frames and frames[0] is caller
        read = (loops.read_in_block(caller) or ()) if is_users else ()
        given = {f"0:{name}": names[name] for name in read if _is_batch(names.get(name))}
        return self.flight.begin(tape_site(frames), _of_loops(frames, given), is_eager=True)

    def _of_fit(self, is_eager: bool) -> Take | None:
        """All of a batch's calls and tapes share one."""
        if not (here.turn and here.given):  # a callback's
            return None
        if here.turn is self._turn:
            return self.flight.latest
        self._turn = here.turn
        if self._fit[0] is not here.given.token:
            self._fit = here.given.token, site(FIT, user_frames())
        return self.flight.begin(self._fit[1], {BATCH: here.batch}, here.given.epoch, is_eager)


def can_follow() -> bool:
    is_wanted = state.job.record or state.job.replay
    return bool(is_wanted and threading.current_thread() is threading.main_thread())


def user_frames() -> Frames:
    found, frame = [], sys._getframe(1)
    while frame := frame.f_back:  # type: ignore[assignment]
        if state.is_users(frame.f_code.co_filename):
            found.append(frame)
    return found


def site(label: str, frames: Frames) -> Site:
    return label, *[(frame.f_code.co_name, frame.f_lineno) for frame in frames]


def call_site(call: Call, frames: Frames) -> Site:
    return site(f"call of {getattr(call.function.python_function, '__name__', '')}", frames)


def tape_site(frames: Frames) -> Site:
    return site(f"tape in {frames[0].f_code.co_name if frames else ''}", frames)


def arguments(call: Call) -> Inputs:
    named = (*enumerate(call.arguments), *call.keywords.items())
    return {f"arg:{name}": value for name, value in named}


def size_of(inputs: Inputs, earlier: Inputs) -> int:
    """Without what the take before holds too, such as a whole array that each step slices."""
    new = (v for key, v in inputs.items() if v is not earlier.get(key) and not is_number(v))
    return sum(snapshot.bytes_of(leaf) for value in new for leaf in tensors.leaves(value))


def replace(frames: Frames, call: Call | None, change: Callable[[str, Any], Any]) -> None:
    """Put `change(key, value)` in the place of each argument and local."""
    for depth, frame in enumerate(frames):
        now = dict(frame.f_locals)
        new = {name: change(f"{depth}:{name}", value) for name, value in now.items()}
        places.set_locals(frame, {name: v for name, v in new.items() if v is not now[name]})
    if call:
        call.arguments = tuple(change(f"arg:{n}", v) for n, v in enumerate(call.arguments))
        call.keywords = {name: change(f"arg:{name}", v) for name, v in call.keywords.items()}


def _of_loops(frames: Frames, given: Inputs) -> Inputs:
    """Add each frame's numbers that a loop may change, and its names for the batch."""
    known, is_innermost = set(map(id, given.values())), True
    for depth, frame in enumerate(frames):
        changing, targets = loops.changing(frame.f_code, frame.f_lineno)
        names = frame.f_locals if changing else {}
        for name in changing:
            value = names.get(name)
            if isinstance(value, (np.integer, np.floating)):
                value = value.item()
            is_item = is_innermost and name in targets
            if is_number(value) or id(value) in known or (is_item and _is_batch(value)):
                given[f"{depth}:{name}"] = value
        is_innermost = is_innermost and not targets
    return given


def _is_batch(value: Any) -> bool:
    if type(value) not in (tuple, list, dict):
        return tensors.is_data(value)
    if not 0 < len(value) <= MOST_ITEMS:
        return False
    if type(value) is dict:
        return all(type(key) is str and _is_batch(item) for key, item in value.items())
    return all(map(_is_batch, value))
