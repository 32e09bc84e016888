"""Log each thread's steps, and decide when a snapshot is worth its time."""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Callable
from typing import Any

from ..model.budget import Budget
from ..model.run import Run
from ..protocol import diagnostics
from ..protocol.console import say_once
from ..rerun import effects, snapshot
from ..rerun.snapshot import IN_MEMORY, MB, SMALL, Resource, Snapshot
from . import variables
from .sites import FIT, TrainingSite
from .step_log import KEPT_BATCHES, LoggedCall, StepLog

CHEAP = 1 * MB  # of variables, to save or check them at each step whatever the time
FEW_BATCHES = 4 * MB
TIME_SHARE, RECORDING_SHARE = 0.025, 0.01
TAPE_PAUSE = 0.5  # seconds between the snapshots of an eager loop, which only a record needs
BYTES_A_SECOND = 1e9  # for the copy that a snapshot in memory leaves to the next write


class History(threading.local):
    def __init__(self, run: Run, before_snapshot: Callable[[], None]) -> None:
        self._run, self._before_snapshot = run, before_snapshot
        self._budget = Budget(TIME_SHARE if run.mode.examines else RECORDING_SHARE)
        self._log: Callable[[], StepLog | None] = lambda: None
        self.site: TrainingSite | None = None
        self._saved: object = None  # the latest graph's variables, once the snapshot has them
        self._since_tape: Snapshot | None = None
        self._often_written: dict[int, Resource] = {}
        self._routine: set[int] = set()  # keys
        self.wants_snapshot = False

    @property
    def log(self) -> StepLog | None:
        return self._log()

    def add_call(
        self, logged: LoggedCall, written: list[Resource], is_closed: bool, is_exact: bool
    ) -> StepLog:
        """Ahead of a graph. If it is exact, it gets a snapshot of its own."""
        log = self._log_for(logged, is_closed)
        if is_exact or self._is_due(log, logged) or self._cannot_repeat(logged, written):
            size = snapshot.size_of(written)
            with self._budget.spending(min(size, IN_MEMORY) / BYTES_A_SECOND):
                self._before_snapshot()
                self._begin(log, Snapshot(is_kept=not is_exact))
                self._save(log, written)
        elif self._saved is not written:  # as a rule it is the same graph, with nothing new
            self._save(log, written)
        if self._saved is not written:
            self._saved = written
            log.used.update((resource.key, resource) for resource in logged.used)
        log.add(logged)
        return log

    def begin_tape(self) -> None:
        """It may prove to need the variables from before its forward pass."""
        self._since_tape = Snapshot(is_kept=True)

    def drop_tape(self) -> None:
        self._since_tape = None

    def add_tape(self, logged: LoggedCall, is_exact: bool) -> StepLog:
        """Once its gradient is taken."""
        base, self._since_tape = self._since_tape, None
        log = self._log_for(logged, is_closed=False)
        if base is not None and (is_exact or self._is_due(log, logged)):
            with self._budget.spending(pause=TAPE_PAUSE):
                self._begin(log, base)
        log.add(logged)
        return log

    def is_routine(self, handle: Any) -> bool:
        """An eager update of a weight that the snapshot has, in a run that only records."""
        return id(handle) in self._routine and self._since_tape is None

    def on_write(self, handle: Any) -> None:
        """Ahead of any write, other than by a step's graph."""
        key, log = id(handle), self._log()
        if self._since_tape is not None and key not in self._since_tape:
            # A forward pass writes the same statistics and seeds at each step.
            resource = self._often_written.get(key) or snapshot.behind(handle)
            if resource and resource.size <= SMALL:
                self._often_written[key] = resource
            with diagnostics.swallowed("save a variable ahead of a tape", OSError):
                self._since_tape.add([resource] if resource else [])
        if not (log and log.segments) or (log.is_closed and key not in log.used):
            return
        log.on_write(key, handle)
        base = log.segments[-1].snapshot
        if base is not None and key not in base and (resource := snapshot.behind(handle)):
            with self._budget.spending(min(resource.size, IN_MEMORY) / BYTES_A_SECOND, pause=0):
                self._save(log, [resource])
        elif base is not None and not (
            self._run.mode.reruns or log.is_fit or log.used or key in log.dials
        ):
            self._routine.add(key)

    def spare_the_disk(self) -> None:
        """After a fit(), when the script is likely to save its model."""
        log = self._log()
        if log and any(each.snapshot and each.snapshot.size > IN_MEMORY for each in log.segments):
            log.give_up("its snapshot has made room for the script's own files")

    def forget(self) -> None:
        if log := self._log():
            log.segments = []
        self._log, self.site, self._often_written = lambda: None, None, {}

    def _log_for(self, logged: LoggedCall, is_closed: bool) -> StepLog:
        site, earlier, log = logged.site, self.site, self._log()
        if site is not earlier:
            # A replay cannot go from a fit() to another site, nor make a site midway.
            if log and (not logged.age or log.is_fit or site.label == FIT):
                self._before_snapshot()
                self.forget()
            if not logged.age:
                self._check_size(logged.used)
            self.site = site
        if not (log := self._log()):
            log = StepLog(site.label == FIT, is_closed)
            log.begin(None, "its variables could not be saved in the time")
            self._log = weakref.ref(log)
        if site is not earlier:
            self._routine = set()
            log.dials |= site.dials.keys()
        log.take_writes(logged, keeps_all=self._run.mode.reruns)
        return log

    def _is_due(self, log: StepLog, logged: LoggedCall) -> bool:
        if self.wants_snapshot or not logged.age or self._budget.allows():
            return True
        segment, examines = log.segments[-1], self._run.mode.reruns
        if segment.size > FEW_BATCHES and segment.snapshot is not None:
            if segment.size > 4 * max(segment.snapshot.size, segment.snapshot.count * SMALL):
                return True  # a snapshot is little beside the making of those batches
            if segment.size + logged.size > KEPT_BATCHES:
                return examines or self._budget.allows(on_credit=1)
        is_stuck = segment.gap or log.needs_snapshot or (log.problem and logged.call and examines)
        return bool(is_stuck) and self._budget.allows(on_credit=3)

    def _cannot_repeat(self, logged: LoggedCall, written: list[Resource]) -> bool:
        """Then only a snapshot of its own leads to the next step, if that is cheap enough."""
        assert logged.call
        known = effects.of(logged.call)
        if not known.beyond_variables or known.lasts:
            return False
        return snapshot.size_of(written) <= (IN_MEMORY if self._run.mode.reruns else CHEAP)

    def _begin(self, log: StepLog, base: Snapshot) -> None:
        self._saved, self._routine, self.wants_snapshot = None, set(), False
        log.begin(base)

    def _save(self, log: StepLog, things: list[Resource]) -> None:
        try:
            if (base := log.segments[-1].snapshot) is not None:
                base.add(things)
        except OSError as error:
            diagnostics.note("Could not save a snapshot", error)
            log.give_up(f"its variables could not be saved: {error.strerror}")
            if self._run.mode.examines:
                say_once(f"Steps cannot run again, as a snapshot failed: {error.strerror}.")

    def _check_size(self, used: list[Resource]) -> None:
        size = snapshot.size_of(variables.distinct(used))
        if size > self._run.job.record_mb * MB:
            self._run.recorder.turn_off(
                f"The recorder cannot keep {math.ceil(size / MB)} MB of variables, which is over "
                "record_mb"
            )
