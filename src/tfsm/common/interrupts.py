"""Turn Stop, Ctrl-C and SIGTERM into one exception, and keep it out of clean-up code."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

SIGNALS = [each for each in signal.Signals if each.name[3:] in ("INT", "TERM", "HUP", "BREAK")]
STOPPED = "Stopped before the end. Files written so far are kept."
received: list[int] = []
_shields = 0
_script_process = 0
_before_stop: Callable[[], object] = tuple


class Explained(KeyboardInterrupt):
    """Its text says what state the interrupt has left."""


def install() -> None:
    for number in SIGNALS:
        if not (number.name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN):
            signal.signal(number, _interrupt)


def is_ours(number: int) -> bool:
    """Or else the script has put a handler of its own in its place."""
    return signal.getsignal(number) is _interrupt


def script_handles_sigterm() -> bool:
    """For a script that runs in this process."""
    return callable(signal.getsignal(signal.SIGTERM)) and not is_ours(signal.SIGTERM)


@contextmanager
def passed_to_script(before_stop: Callable[[], object]) -> Iterator[None]:
    """While a script in this process handles SIGTERM, that is what a Stop means to it."""
    global _script_process, _before_stop
    _before_stop = before_stop
    _script_process = os.getpid()  # its forked workers must not all save at once
    try:
        yield
    finally:
        _script_process = 0


def status(numbers: list[int] = received) -> int:
    return 143 if numbers[:1] == [signal.SIGTERM] else 130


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
    if _script_process == os.getpid():
        _before_stop()
    if number != signal.SIGTERM and _script_process == os.getpid() and script_handles_sigterm():
        if len(received) == 1:
            signal.raise_signal(signal.SIGTERM)
    elif not _shields:
        raise KeyboardInterrupt
