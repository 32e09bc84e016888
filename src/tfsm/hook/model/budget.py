"""Lets a chore take a share of the time."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

SHORTEST_PAUSE = 0.05  # seconds between two chores. Quick steps are as quickly run again.


class Budget:
    def __init__(self, share: float, clock: Callable[[], float] = time.perf_counter) -> None:
        self._clock, self._share = clock, share
        self._paid_until = self._last_price = 0.0

    def allows(self, on_credit: int = 0) -> bool:
        return self._clock() >= self._paid_until - on_credit * self._last_price

    @contextmanager
    def spending(self, unseen_seconds: float = 0, pause: float = SHORTEST_PAUSE) -> Iterator[None]:
        """With no pause, it is one more part of the latest chore."""
        began = self._clock()
        try:
            yield
        finally:
            price = max((self._clock() - began + unseen_seconds) / self._share, pause)
            self._last_price = price if pause else self._last_price + price
            self._paid_until = max(self._paid_until, began) + price
