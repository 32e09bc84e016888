"""Most of the time goes into many small calls of predict() or evaluate()."""

from __future__ import annotations

from dataclasses import dataclass

from ..data.arrays import Given
from ..findings.finding import Finding
from ..model import places, user_code, values
from ..model.run import Run
from ..protocol.status import duration
from .check import Check, Results

MOST = 0.5
LEAST_CALLS = 10
LEAST_SECONDS = 1.0
WAITED_SECONDS = 60  # before a note in the midst of a run
FEW_ROWS = 256
FIXES = {
    "predict": (
        "Each call builds a pipeline. Call it once with all rows, or use model(x) or "
        "predict_on_batch()."
    ),
    "evaluate": "Call it less often, or use test_on_batch() for one batch.",
}


@dataclass
class _Calls:
    """From one line."""

    phase: str
    stack: list[places.Place]
    began: float
    rows: int
    count: int = 0
    seconds: float = 0


class SlowInference(Check):
    rule = "slow-inference"

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._calls: dict[tuple[str, int], _Calls] = {}

    def on_evaluated(self, given: Given) -> Results:
        if not given.lines or given.is_validation:
            return ()
        if (line := given.lines[0]) not in self._calls:
            rows = values.rows(given.arguments.get("x"))
            self._calls[line] = _Calls(given.phase, places.lines(), given.began, rows)
        calls, now = self._calls[line], self.run.clock.now()
        calls.count, calls.seconds = calls.count + 1, calls.seconds + now - given.began
        return self.on_exit() if now - calls.began > WAITED_SECONDS else ()

    def on_exit(self) -> Results:
        """Of all lines together, as a loop often has two."""
        looped = [calls for calls in list(self._calls.values()) if calls.count >= LEAST_CALLS]
        if not looped:
            return
        total = self.run.clock.since_training_or(min(calls.began for calls in looped))
        if (seconds := sum(calls.seconds for calls in looped)) <= max(MOST * total, LEAST_SECONDS):
            return
        most, *others = sorted(looped, key=lambda calls: -calls.seconds)
        size = f" with {most.rows} row{'s' * (most.rows > 1)}" * (0 < most.rows <= FEW_ROWS)
        cause = (
            f"This line has called it {most.count} times{size}, at "
            f"{1000 * most.seconds / most.count:.0f} ms a call, in {duration(total)}."
        )
        lines = [user_code.short(each.stack[0].file, each.stack[0].line) for each in others[:3]]
        cause += f" The other calls are at {', '.join(lines)}." * bool(lines)
        damage = f"{most.phase}() in a loop takes {min(seconds / total, 1):.0%} of the time"
        self._calls = {}
        yield Finding(damage, cause, most.stack, self.rule, FIXES[most.phase], is_note=True)
