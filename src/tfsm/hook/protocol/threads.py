"""Threads of our own."""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable


def start_unseen(action: Callable[[], object]) -> None:
    """A debugger neither lists it, nor stops it with the others."""
    thread = threading.Thread(target=action, daemon=True)
    vars(thread).update(pydev_do_not_trace=True, is_pydev_daemon_thread=True)
    thread.start()


def is_unseen(thread: threading.Thread) -> bool:
    """It is one of ours, or the debugger's own."""
    return bool(vars(thread).get("is_pydev_daemon_thread"))


def hide_from(is_users: Callable[[str], bool]) -> None:
    """A script that joins or counts all threads would wait for ours for ever."""
    every = threading.enumerate

    def seen() -> list[threading.Thread]:
        hides = is_users(sys._getframe(2).f_code.co_filename)
        return [thread for thread in every() if not (hides and is_unseen(thread))]

    threading.enumerate = functools.wraps(every)(lambda: seen())
    threading.active_count = functools.wraps(threading.active_count)(lambda: len(seen()))
