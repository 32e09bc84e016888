"""Keep the IDE's steps out of the library code that the hook runs for its own ends."""

from __future__ import annotations

import threading
from types import FrameType

from ..adapters import patches, pydevd_private
from ..model import places, user_code
from ..model.threads import here


class _Step(threading.local):
    began_under: frozenset[FrameType] = frozenset()


_step = _Step()


def leave(frame: FrameType) -> None:
    """At the end of a stop."""
    _step.began_under = frozenset(places.outward(frame) if pydevd_private.is_stepping() else ())


def is_our_work(frame: FrameType) -> bool:
    """Not so a function that the script has called, and that we only wrap."""
    if here.muted and not here.stopped:  # a step runs again
        return True
    if user_code.is_ours(
        frame.f_code.co_filename
    ):  # pydevd stops in the frame that a call returns to
        return True
    for callee in places.outward(frame):
        file, caller = callee.f_code.co_filename, callee.f_back
        if callee in _step.began_under or user_code.is_users(file) or not caller:
            break
        is_called_by_us = user_code.is_ours(caller.f_code.co_filename) and not user_code.is_ours(
            file
        )
        if is_called_by_us and callee.f_code not in patches.wrapped_code:
            return True
    return False
