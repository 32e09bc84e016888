"""Threads of our own."""

from __future__ import annotations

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
