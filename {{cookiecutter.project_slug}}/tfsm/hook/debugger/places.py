"""Keep a line of the user's with its locals, and later stand in a frame that looks like it."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any

from ..protocol import state

# AutoGraph runs rewritten copies of functions: their file and line to the user's, with its name.
rewritten: dict[tuple[str, int], tuple[str, int, str]] = {}
rewritten_files: set[str] = set()


@dataclass
class Place:
    frame: FrameType
    file: str
    line: int
    function: str
    locals: dict[str, Any]

    def __str__(self) -> str:
        return f'File "{self.file}", line {self.line}, in {self.function}'


def outward(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def of(frame: FrameType, line: int | None = None) -> Place | None:
    """None unless the frame runs the user's code."""
    file, line, name = frame.f_code.co_filename, line or frame.f_lineno, frame.f_code.co_name
    file, line, name = rewritten.get((file, line), (file, line, name))
    return Place(frame, file, line, name, dict(frame.f_locals)) if state.is_users(file) else None


def current() -> list[Place]:
    """The user's part of the stack, innermost first."""
    return [place for place in map(of, outward(sys._getframe())) if place]


def set_locals(frame: FrameType, values: dict[str, Any]) -> None:
    if values:
        frame.f_locals.update(values)
        if sys.version_info < (3, 13):  # there it is only a copy
            ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))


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
    exec(code.replace(co_name=place.function), place.frame.f_globals, names)
