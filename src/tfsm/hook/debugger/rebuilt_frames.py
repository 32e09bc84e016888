"""Stand in a frame that looks like one that has ended."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import FrameType

from ..model.places import Place, outward


def visit(stack: list[Place], action: Callable[[FrameType], None]) -> None:
    """Rebuild the frames of `stack` that have ended, and call `action` with the innermost."""
    live = set(outward(sys._getframe()))
    _enter(stack[:1] + [place for place in stack[1:] if place.frame not in live], action)


def is_being_entered(frame: FrameType) -> bool:
    """Python 3.9 reports a rebuilt frame's line twice: at the call, and when the line runs."""
    return frame.f_lasti < 0 and frame.f_code.co_names == ("__next__",)


def _enter(stack: list[Place], action: Callable[[FrameType], None]) -> None:
    *inner, place = stack

    def proceed() -> None:
        del names["__next__"]
        if inner:
            _enter(inner, action)
        else:
            action(sys._getframe(1))

    names = {**place.locals, "__next__": proceed}
    code = compile("\n" * (place.line - 1) + "__next__()", place.file, "exec")
    exec(code.replace(co_name=place.function), getattr(place.frame, "f_globals", {}), names)
