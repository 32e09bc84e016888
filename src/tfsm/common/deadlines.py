"""Give an end to a read that has no time-out of its own."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tfsm.hook.protocol import threads


@contextmanager
def deadline(seconds: float, give_up: Callable[[], None]) -> Iterator[threading.Event]:
    """If the block lasts too long, set the event, and call what makes its read return."""
    expired, ended = threading.Event(), threading.Event()

    def expire() -> None:
        if not ended.wait(seconds):
            expired.set()
            give_up()

    threads.start_unseen(expire)
    try:
        yield expired
    finally:
        ended.set()
