"""A step is one iteration of the user's training loop, with all its tapes and calls."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from ..debugger import conditions, values
from ..history.reels import Take
from ..protocol import state
from ..protocol.state import here
from ..rerun.evidence import Evidence
from ..rerun.recorder import Entry
from ..rerun.rerun import Aside
from ..tracing import traces
from ..tracing.functions import Call
from . import loops
from .loops import Position


@dataclass(eq=False)
class Step:
    """A step as far as its latest tape or call."""

    batch: Any
    call: Call | None = None  # None in an eager loop
    variables: list[Any] = field(default_factory=list)
    loss: Any = None
    gradients: values.Pairs = field(default_factory=list)
    number: int = 0
    position: Position = field(default_factory=Position)
    entry: Entry | None = None  # once its graph has started
    aside: Aside | None = None  # while it runs eagerly for a breakpoint
    differentiated: int = 0  # how many gradients that run has taken
    unknown: str = ""  # why its loss and gradients cannot be had
    evidence: Evidence | None = None  # of an eager run of it
    inference: Call | None = None  # in place of `call`, if it trains nothing
    take: Take | None = None


class _Loop(threading.local):
    position = Position()  # of the last tape or call that trained
    number = 0


class Clock:
    def __init__(self, on_reaching_from_step: Callable[[], None] = lambda: None) -> None:
        self.counted = 0  # steps that have trained. A tape may turn out not to.
        self._on_new_stops = on_reaching_from_step  # also when the step decides a condition anew
        self._thread = _Loop()
        self._any_thread = Position(), 0  # for replicas, whose threads last for one step
        self._lock = threading.Lock()
        self._recorded = 0  # the number of the step that a replay has come to
        self._latest: Callable[[], Step | None] = lambda: None
        self._trained: Callable[[], Step | None] = lambda: None

    @property
    def latest(self) -> Step | None:
        return self._latest()

    def go_to(self, number: int) -> None:
        if number != self._recorded:
            self._recorded, self.counted = number, number - 1

    def number_at(self, position: Position) -> int:
        if self._recorded:
            return self._recorded
        own = self._thread.position, self._thread.number
        earlier, number = self._any_thread if here.turn else own
        return number if position.continues(earlier) else self.counted + 1

    def begin(self, step: Step) -> None:
        """For a tape or a call that may train."""
        step.number = self.number_at(step.position)
        earlier = self._trained()
        if earlier and earlier.number == step.number:
            step.variables = list(
                {id(v): v for v in (*earlier.variables, *step.variables)}.values()
            )
            if not (step.call or earlier.call):
                step.loss, step.gradients = earlier.loss, earlier.gradients
        # A graph holds its own step, which must not keep a model alive that the script has dropped.
        self._latest = weakref.ref(step) if step.call else lambda: step
        if step.call:
            step.call.trace.keeps = step
        self._show(step.number)

    def confirm(self, step: Step) -> None:
        """It does train."""
        with self._lock:
            if (number := self.number_at(step.position)) > self.counted:
                self.counted = number
            step.number = self._thread.number = number
            self._thread.position = step.position
            self._any_thread = step.position, number
        self._latest = self._trained = weakref.ref(step) if step.call else lambda: step
        self._show(number)

    def dismiss(self) -> None:
        """The latest tape has trained nothing, as for a saliency map."""
        self._latest = self._trained
        self._show(self.counted)

    def end(self) -> None:
        if state.step_number + 1 == state.job.from_step:
            self._on_new_stops()

    def is_in_early_step(self, frame: FrameType) -> bool:
        if state.job.from_step == 1 or traces.runs_once(frame):
            return False
        if here.in_step:
            return state.is_early()
        position = loops.position(frame)
        is_training = position.trains or position.loop == (self._thread.position.loop or ())
        return is_training and self.number_at(position) < state.job.from_step

    def _show(self, number: int) -> None:
        resting = conditions.resting()
        state.count_step(number - state.step_number)
        if conditions.resting() != resting:
            self._on_new_stops()
