"""Turn a thread's tracing off for library code, where it nearly triples the time, and on again."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import FrameType
from typing import Any, TypeVar

from ..model import user_code
from ..model.threads import here
from . import pydevd_monitoring, pydevd_private

T = TypeVar("T")


class _Pause(threading.local):
    resume: Callable[[], None] | None = None  # set while this thread is untraced


_pause = _Pause()


def trace_this_thread() -> None:
    """For TensorFlow's own threads, which no debugger sees start."""
    if sys.gettrace() is None and pydevd_private.is_loaded() and not _pause.resume:
        threading.current_thread()
        pydevd_private.debugger().enable_tracing()
        pydevd_private.remove_root_tracer()


@contextmanager
def untraced() -> Iterator[None]:
    if _pause.resume or not pydevd_private.is_loaded():
        yield
        return
    _pause.resume = _stop_tracing()
    try:
        yield
    finally:
        resume()


def untraced_if_idle() -> AbstractContextManager[None]:
    return untraced() if is_idle() else nullcontext()


def is_pointless() -> bool:
    """Nothing traces this thread as it is."""
    if here.profiled:
        return False
    # A profiler of the script's own must see all.
    return pydevd_monitoring.is_on() or not pydevd_private.is_attached()


def is_idle() -> bool:
    """Is the user neither stepping, nor waiting at a breakpoint in a library?"""
    if pydevd_private.is_stepping() and not here.muted:
        return False
    return not any(map(_is_library, pydevd_private.files_with_breakpoints()))


def library_breakpoints() -> list[str]:
    """The files that hold them."""
    return list(filter(_is_library, pydevd_private.files_with_breakpoints()))


def call_untraced(function: Callable[..., T], /, *arguments: Any, **keywords: Any) -> T:
    """For library code. It pauses before it asks, as the asking is slow when traced."""
    if _pause.resume or is_pointless():
        return function(*arguments, **keywords)
    _pause.resume = _stop_tracing()
    try:
        if not is_idle():
            resume()
        return function(*arguments, **keywords)
    finally:
        resume()


def call_traced(function: Callable[..., T], /, *arguments: Any, **keywords: Any) -> T:
    """For the user's code, which an untraced library may call."""
    if not _pause.resume or (here.muted and not here.profiled):
        return function(*arguments, **keywords)
    resume()
    try:
        return function(*arguments, **keywords)
    finally:
        if here.muted or not pydevd_private.is_stepping():  # a step goes on into the caller
            _pause.resume = _stop_tracing()


@contextmanager
def profiled(function: Callable[[FrameType, str, Any], None]) -> Iterator[None]:
    """It rests wherever the debugger does, which is in most library code."""
    if was_paused := bool(_pause.resume):
        resume()
    earlier = sys.getprofile()
    is_free = not earlier or callable(earlier)  # cProfile's could not be put back

    def both(frame: FrameType, event: Any, argument: Any) -> None:
        earlier(frame, event, argument)  # type: ignore[misc]
        function(frame, event, argument)

    try:
        with here.set(profiled=is_free):
            if is_free:
                sys.setprofile(both if earlier else function)
            yield
    finally:
        resume()
        if is_free:
            sys.setprofile(earlier)
        if was_paused and (here.muted or not pydevd_private.is_stepping()):
            _pause.resume = _stop_tracing()


def resume() -> None:
    action, _pause.resume = _pause.resume, None
    if action:
        action()


@functools.cache
def _is_library(file: str) -> bool:
    return not user_code.is_users(file) and os.path.exists(file)


if sys.version_info >= (3, 11):
    _get_thread_state = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_Get", ctypes.pythonapi))
    _on_thread = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)
    _enter_tracing = _on_thread(("PyThreadState_EnterTracing", ctypes.pythonapi))
    _leave_tracing = _on_thread(("PyThreadState_LeaveTracing", ctypes.pythonapi))

    def _stop_tracing() -> Callable[[], None]:
        """Not by sys.settrace: from Python 3.12, that makes all code be instrumented anew."""
        thread_state = _get_thread_state()
        _enter_tracing(thread_state)
        return functools.partial(_leave_tracing, thread_state)

else:

    def _stop_tracing() -> Callable[[], None]:
        # Without that name tracing goes on, which is only slower.
        set_trace = getattr(sys.modules.get("pydevd_tracing"), "SetTrace", lambda _: None)
        tracer, profile = sys.gettrace(), sys.getprofile()
        sys.setprofile(None)
        set_trace(None)

        def start_again() -> None:
            set_trace(tracer)
            sys.setprofile(profile)

        return start_again
