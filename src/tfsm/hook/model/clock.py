"""When steps have ended, on a clock that stands still at a stop and during our checks."""

from __future__ import annotations

import math
import statistics
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

KEPT_STEPS = 50


class Clock:
    """The sources set it, and the monitor's thread reads it."""

    def __init__(self) -> None:
        self.left_out = 0.0  # seconds
        self.began: float | None = None  # training, or the wait for its first batch
        self._first_began = math.inf
        self.thread = threading.get_ident()  # that trains
        self.activity = ""  # of a graph or a tape that is under way
        # To the fit(), evaluate() or predict() that is under way.
        self.given: Callable[[], Any] = lambda: None
        self.lines: Sequence[tuple[str, int]] = ()  # the user's that have led to the latest step
        self.is_in_collective = False  # that graph exchanges values with other hosts
        self._ends: deque[tuple[float, int]] = deque(maxlen=KEPT_STEPS)

    def now(self) -> float:
        return time.monotonic() - self.left_out

    def begin(self) -> None:
        """Of a fit(), which has its own wait for a first batch, or of the first step."""
        self.began, self.thread = self.now(), threading.get_ident()
        self._first_began = min(self._first_began, self.began)

    def since_training_or(self, moment: float) -> float:
        """The seconds since the first training began, or since that moment if it was earlier."""
        return self.now() - min(self._first_began, moment)

    def end_step(self, number: int) -> None:
        self._ends.append((self.now(), number))
        self.thread = threading.get_ident()

    @property
    def last_step(self) -> float | None:
        return self._ends[-1][0] if self._ends else None

    def usual_step(self) -> float:
        times = [moment for moment, _ in self._ends.copy()]
        return statistics.median([b - a for a, b in zip(times, times[1:])] or [0])

    def speed(self) -> float | None:
        ends = self._ends.copy()
        seconds = ends[-1][0] - ends[0][0] if ends else 0
        return (ends[-1][1] - ends[0][1]) / seconds if seconds > 0 else None
