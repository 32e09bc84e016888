"""Record the next step, as someone has asked to open it. Training goes on as it would have."""

from __future__ import annotations

import threading

from ..history import writer
from ..history.history import History
from ..history.step_log import SavedStep
from ..model import places, user_code
from ..model.run import Run
from ..protocol.console import say
from ..protocol.findings import REQUESTED, Reported
from .step import Step


class Requested:
    def __init__(self, run: Run, history: History) -> None:
        self._run, self._history = run, history
        self._records = writer.Records(run, is_requested=True)
        self._thread: int | None = None  # whose step has begun since the request
        self._waiting: tuple[SavedStep, Reported] | None = None

    def before_step(self) -> None:
        """A request that comes between a step's calls waits for the next whole step."""
        if self._waiting:
            self.write()
        if self._run.request.is_open:
            self._history.wants_snapshot, self._thread = True, threading.get_ident()

    def on_step(self, step: Step, is_whole: bool) -> None:
        """At its first call or tape. Any others follow it into the record."""
        if self._thread is None or self._thread != threading.get_ident():
            return
        self._run.request.is_open, self._thread = False, None
        if not (saved := step.save(follows=not is_whole)):
            self._refuse("that step is not among the logged ones")
            return
        lines = [(user_code.in_project(place.file), place.line) for place in places.lines()]
        file, line = lines[0] if lines else ("", 0)
        message = f"Step {step.number} of the running job. It was recorded on request."
        self._waiting = saved, Reported(REQUESTED, step.number, file, line, message)
        if is_whole:
            self.write()

    def write(self) -> None:
        waiting, self._waiting = self._waiting, None
        if waiting:
            try:
                self._records.save(*waiting)
                say(f"Step {waiting[1].step} is recorded on request. Training goes on.")
            except writer.Impossible as why:
                self._refuse(str(why))

    def _refuse(self, why: str) -> None:
        self._run.request.refusal = why
