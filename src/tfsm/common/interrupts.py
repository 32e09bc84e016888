"""Turn Stop, Ctrl-C and SIGTERM into one exception, and keep it out of clean-up code."""

from __future__ import annotations

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager

STOPPED = "Stopped before the end. Files written so far are kept."
received: list[int] = []
_shields = 0
_script_process = 0


class Explained(KeyboardInterrupt):
    """Its text says what state the interrupt has left."""


def install() -> None:
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
        number = getattr(signal, name, None)
        if number and not (name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN):
            signal.signal(number, _interrupt)


def script_handles_sigterm() -> bool:
    """For a script that runs in this process."""
    handler = signal.getsignal(signal.SIGTERM)
    return callable(handler) and handler is not _interrupt


@contextmanager
def passed_to_script() -> Iterator[None]:
    """While a script in this process handles SIGTERM, that is what a Stop means to it."""
    global _script_process
    _script_process = os.getpid()  # its forked workers must not all save at once
    try:
        yield
    finally:
        _script_process = 0


def status() -> int:
    return 143 if received[:1] == [signal.SIGTERM] else 130


@contextmanager
def shielded() -> Iterator[None]:
    """Put off an interrupt until the block ends."""
    global _shields
    earlier = len(received)
    _shields += 1
    try:
        yield
    finally:
        _shields -= 1
    if len(received) > earlier and not _shields:
        raise KeyboardInterrupt


def _interrupt(number: int, _frame: object) -> None:
    received.append(number)
    if number != signal.SIGTERM and _script_process == os.getpid() and script_handles_sigterm():
        if len(received) == 1:
            signal.raise_signal(signal.SIGTERM)
    elif not _shields:
        raise KeyboardInterrupt
