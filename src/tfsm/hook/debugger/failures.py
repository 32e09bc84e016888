"""An uncaught exception: stop in the user's deepest frame, and print it without our frames."""

from __future__ import annotations

import re
import sys
import threading
import traceback
from collections.abc import Sequence
from types import TracebackType
from typing import Any

from ..adapters import patches, pydevd_monitoring, pydevd_private
from ..model import places, user_code
from ..model.threads import here
from ..protocol import diagnostics
from ..protocol.console import say
from . import stops
from .extras import OriginFinder

# It matches text, since TensorFlow also quotes stacks in its messages.
OURS = "|".join(map(re.escape, user_code.OURS))
OUR_FRAME = re.compile(rf'(?m)^( +)File "(?:{OURS}).*\n(\1  .*\n)*\n?')


def install() -> None:
    """pydevd sees an error end a thread only while it traces."""

    def on_error(original: Any, details: threading.ExceptHookArgs) -> None:
        if pydevd_monitoring.is_on() and isinstance(details.exc_value, Exception):
            stop_at_origin(details.exc_value, ())
        original(details)

    patches.wrap(threading, "excepthook", on_error)


def stop_at_origin(error: BaseException, origin_finders: Sequence[OriginFinder]) -> None:
    if pydevd_private.is_attached() and pydevd_private.stops_on_uncaught(type(error)):
        origin = _origin(error, origin_finders)
        stop_for(origin, user_stack(origin))


def stop_for(error: BaseException, stack: list[places.Place]) -> None:
    if stack and pydevd_private.is_attached() and pydevd_private.stops_on_uncaught(type(error)):
        say(f"Stopped at an uncaught {type(error).__name__}.\n  {stack[0]}")
        stops.stop_at(stack, error)


def show(error: BaseException) -> None:
    """As Python does at an uncaught one."""
    patches.drop_our_frames(error)
    with diagnostics.swallowed("print the script's error", Exception):
        if not sys.stdout.closed:
            sys.stdout.flush()
        hook = sys.excepthook
        if hook is sys.__excepthook__ or "pydev" in getattr(hook, "__module__", ""):
            text = "".join(traceback.format_exception(type(error), error, error.__traceback__))
            sys.stderr.write(OUR_FRAME.sub("", text))
        else:
            hook(type(error), error, error.__traceback__)


def user_stack(error: BaseException) -> list[places.Place]:
    """Innermost first."""
    frames = reversed(list(traceback.walk_tb(error.__traceback__)))
    return [place for place in (places.of(frame, line) for frame, line in frames) if place]


def _origin(error: BaseException, origin_finders: Sequence[OriginFinder]) -> BaseException:
    with here.set(muted=True):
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
