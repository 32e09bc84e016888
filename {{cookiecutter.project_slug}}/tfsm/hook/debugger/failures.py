"""An uncaught exception: stop in the user's deepest frame, and print it without our frames."""

from __future__ import annotations

import re
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from types import TracebackType
from typing import Any

from ..adapters import patches, pydevd_monitoring, pydevd_private
from ..protocol import state
from ..protocol.console import say
from . import places, stops
from .extras import OriginFinder

# It matches text, since TensorFlow also quotes stacks in its messages.
OUR_FRAME = re.compile(rf'(?m)^  File "{re.escape(state.TOOL)}.*\n(    .*\n)*\n?')


def install() -> None:
    """pydevd sees an error end a thread only while it traces."""

    def on_error(original: Any, details: threading.ExceptHookArgs) -> None:
        if pydevd_monitoring.is_on() and isinstance(details.exc_value, Exception):
            _stop_for(details.exc_value, ())
        original(details)

    patches.wrap(threading, "excepthook", on_error)


def _stop_for(error: BaseException, origin_finders: Sequence[OriginFinder]) -> None:
    if state.job.debugger and pydevd_private.stops_on_uncaught(type(error)):
        origin = _origin(error, origin_finders)
        stop_for(origin, user_stack(origin))


def stop_for(error: BaseException, stack: list[places.Place]) -> None:
    if stack and state.job.debugger and pydevd_private.stops_on_uncaught(type(error)):
        say(f"Stopped at an uncaught {type(error).__name__}.\n  {stack[0]}")
        stops.stop_at(stack, error)


def report(
    error: BaseException,
    origin_finders: Sequence[OriginFinder],
    explain: Callable[[BaseException], str],
) -> None:
    if not (cause := explain(error)):
        _stop_for(error, origin_finders)
    sys.stdout.flush()
    if sys.excepthook is sys.__excepthook__ or "pydev" in getattr(sys.excepthook, "__module__", ""):
        text = "".join(traceback.format_exception(type(error), error, error.__traceback__))
        sys.stderr.write(OUR_FRAME.sub("", text))
    else:
        sys.excepthook(type(error), error, error.__traceback__)
    while state.closing_lines:
        say(state.closing_lines.pop(0))
    if cause:  # the traceback has pushed it out of sight
        say(cause)
    if isinstance(error, ModuleNotFoundError) and error.name in ("tensorflow", "keras"):
        say("TensorFlow is not installed there. Add it to requirements.txt, or use another image.")


def user_stack(error: BaseException) -> list[places.Place]:
    """Innermost first."""
    frames = reversed(list(traceback.walk_tb(error.__traceback__)))
    return [place for place in (places.of(frame, line) for frame, line in frames) if place]


def _origin(error: BaseException, origin_finders: Sequence[OriginFinder]) -> BaseException:
    with state.setting(muted=True):
        found = next(filter(None, (find(error) for find in origin_finders)), error)
    return unwrapped(found)


def unwrapped(error: BaseException) -> BaseException:
    while _replaced_by_library(error) and error.__context__ and user_stack(error.__context__):
        error = error.__context__
    return error


def _replaced_by_library(error: BaseException) -> bool:
    """Keras and AutoGraph catch the user's exception and raise a copy."""
    caught_in = error.__context__ and error.__context__.__traceback__
    return isinstance(caught_in, TracebackType) and not places.of(caught_in.tb_frame)
