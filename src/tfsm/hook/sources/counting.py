"""A step is one iteration of the user's training loop, with all its tapes and calls."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from types import FrameType

from ..debugger import conditions, stops
from ..model import places
from ..model.run import Run
from ..model.threads import here
from ..protocol.console import say
from ..tracing import traces
from . import loops
from .loops import Position
from .step import Step, current


class _Loop(threading.local):
    position = Position()  # of the last tape or call that trained
    number = 0


class Counter:
    def __init__(self, run: Run, on_new_stops: Callable[[], None]) -> None:
        """`on_new_stops` is for --from-step, and for a condition that the step decides anew."""
        self._run, self._on_new_stops = run, on_new_stops
        self.counted = 0  # steps that have trained. A tape may turn out not to.
        self._thread = _Loop()
        self._any_thread = Position(), 0  # for replicas, whose threads last for one step
        self._lock = threading.Lock()
        self._recorded = 0  # the number of the step that a replay has come to
        self._latest: Callable[[], Step | None] = lambda: None
        self._trained: Callable[[], Step | None] = lambda: None
        self._has_stopped = False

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
        if earlier and earlier.number == step.number and self._run.mode.reruns:
            step.weights = list({r.key: r for r in (*earlier.weights, *step.weights)}.values())
            if not (step.call or earlier.call):
                step.loss, step.gradients = earlier.loss, earlier.gradients
        # A graph holds its own step, which must not keep a model alive that the script has dropped.
        self._latest = weakref.ref(step) if step.call else lambda: step
        self._show(step.number)

    def confirm(self, step: Step) -> None:
        """It does train."""
        with self._lock:
            if (number := self.number_at(step.position)) > self.counted:
                self.counted = number
                self._run.steps_watched += 1
            step.number = self._thread.number = number
            self._thread.position = step.position
            self._any_thread = step.position, number
        self._latest = self._trained = weakref.ref(step) if step.call else lambda: step
        self._show(number)

    def add(self, count: int) -> None:
        """For a graph that has taken several steps."""
        self.counted += count
        self._show(self.counted)

    def dismiss(self) -> None:
        """The latest tape has trained nothing, as for a saliency map."""
        self._latest = self._trained
        self._show(self.counted)

    def end(self) -> None:
        if self._run.step + 1 == self._run.from_step:
            self._on_new_stops()

    def stop_if_asked(self, step: Step) -> None:
        if step.number == self._run.job.stop_at_step and not self._has_stopped:
            self._has_stopped = True
            say(f"Stopped in step {step.number}. See tfsm.layers, tfsm.batch and tfsm.history.")
            with current.set(shown=step), here.set(in_step=True):
                stops.stop_at(places.current())

    def report(self) -> None:
        """For the end of the script."""
        job = self._run.job
        if 1 < job.from_step > self.counted:
            say(f"--from-step {job.from_step} was not reached: {self.counted} steps ran.")
        if job.stop_at_step > self.counted:
            say(f"--stop-at-step {job.stop_at_step} was not reached: {self.counted} steps ran.")

    def is_in_early_step(self, frame: FrameType) -> bool:
        if self._run.from_step == 1 or traces.runs_once(frame):
            return False
        if here.in_step or here.in_pipeline:
            return self._run.is_early()
        position = loops.position(loops.Stack(frame))
        is_training = position.trains or position.loop == (self._thread.position.loop or ())
        return is_training and self.number_at(position) < self._run.from_step

    def _show(self, number: int) -> None:
        if number != self._run.step:
            resting = conditions.resting()
            self._run.step = number
            if conditions.resting() != resting:
                self._on_new_stops()
