"""Time and memory over the whole run, in a bounded number of rows."""

from __future__ import annotations

from ..protocol.status import ACTIVITIES

MOST_ROWS = 120
FIRST_WIDTH = 0.25  # seconds


class Timeline:
    """`Status.timeline` describes a row."""

    def __init__(self) -> None:
        self._rows: list[list[float]] = []
        self._width, self._seconds = FIRST_WIDTH, 0.0

    def add(self, activity: str, seconds: float) -> None:
        rows = self._rows
        if not rows or sum(rows[-1][2:]) >= self._width:
            if len(rows) == MOST_ROWS:
                rows[:] = map(_joined, rows[::2], rows[1::2])
                self._width *= 2
            rows.append([0.0] * (2 + len(ACTIVITIES)))
        self._seconds += seconds
        rows[-1][0] = self._seconds
        rows[-1][2 + ACTIVITIES.index(activity)] += seconds

    def note_memory(self, used: int) -> None:
        if self._rows:
            self._rows[-1][1] = max(self._rows[-1][1], used // 10**6)

    def rows(self) -> list[list[float]]:
        return [[value and round(value, 2) for value in row] for row in self._rows]


def _joined(first: list[float], second: list[float]) -> list[float]:
    return [second[0], max(first[1], second[1]), *map(sum, zip(first[2:], second[2:]))]
