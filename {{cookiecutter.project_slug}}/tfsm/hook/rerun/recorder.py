"""Keep what it takes to run a recent step again: a snapshot, and the calls since.

A snapshot holds only what the calls write. It is taken at each step while that is cheap, and
otherwise as often as a small share of the time allows.
"""

from __future__ import annotations

import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from ..debugger import values
from ..protocol import diagnostics, state
from ..protocol.console import say_once
from ..tracing.functions import Call
from . import safety, snapshot
from .rerun import logged_loss
from .safety import Unrepeatable
from .snapshot import SMALL, Resource, Snapshot, size_of

if TYPE_CHECKING:
    from ..history.reels import Take

MB = 2**20
CHEAP = 1 * MB  # weights that a loop of the user's has checked at each step, whatever the time
IN_MEMORY = 32 * MB  # a greater snapshot goes to disk
MEASURED_BATCH = 7  # each seventh, and so all of a step's calls in turn
SCALAR = 8  # bytes
FEW_BATCHES, KEPT_BATCHES = 4 * MB, 64 * MB
TIME_SHARE, RECORDING_SHARE = 0.025, 0.01
SHORTEST_PAUSE = 0.05  # seconds between two chores. Quick steps are as quickly run again.
BYTES_A_SECOND = 1e9  # for the copy that a snapshot in memory leaves to the next write
TOLERANCE = 1e-4  # a GPU does not repeat itself to the bit
KEPT_VALUES = 1000  # in an output that is kept to check a replay by


class Budget:
    """Lets a chore take a share of the time."""

    def __init__(
        self, clock: Callable[[], float] = time.perf_counter, share: float = TIME_SHARE
    ) -> None:
        self._clock, self._share = clock, share
        self._paid_until = self._last_price = 0.0

    def allows(self, on_credit: int = 0) -> bool:
        return self._clock() >= self._paid_until - on_credit * self._last_price

    @contextmanager
    def spending(self, unseen_seconds: float = 0, pause: float = SHORTEST_PAUSE) -> Iterator[None]:
        began = self._clock()
        yield
        self._last_price = max((self._clock() - began + unseen_seconds) / self._share, pause)
        self._paid_until = max(self._paid_until, began) + self._last_price


@dataclass(eq=False)
class Entry:
    journal: Journal
    call: Call
    step: int
    batch: Any
    outside_writes: Snapshot  # since the entry before
    outputs: list[Any] = field(default_factory=list)
    problem: str = ""  # why the state before it cannot be reached
    size: int = 0  # of its batch
    take: Take | None = None

    def finish(self, result: Any) -> None:
        self.outputs = kept_outputs(result)

    @contextmanager
    def rewound(self) -> Iterator[None]:
        """With the variables as they were just before it."""
        journal = self.journal
        if problem := self.problem or journal.lost:
            raise Unrepeatable(problem)
        if journal.rewound_to is self:
            yield
            return
        with journal.base.restored():
            for entry in journal.entries[: journal.entries.index(self)]:
                entry.run_again()
            self.outside_writes.restore()
            outer, journal.rewound_to = journal.rewound_to, self
            try:
                yield
            finally:
                journal.rewound_to = outer

    def pinned(self) -> Entry:
        """A copy that can still be rewound to when the recorder has moved on."""
        old = self.journal
        if self.problem or old.lost:
            return self
        journal = Journal(old.base)
        journal.used = old.used
        journal.base.add(r for r in old.used.values() if r.size <= SCALAR)  # such as the rate
        journal.entries = [*old.entries[: old.entries.index(self)], replace(self, journal=journal)]
        return journal.entries[-1]

    def run_again(self) -> None:
        self.outside_writes.restore()
        if not values.are_close(self.outputs, kept_outputs(self.call.run_graph()), TOLERANCE):
            raise Unrepeatable(f"step {self.step} gives another loss than it did")


class Journal:
    def __init__(self, base: Snapshot) -> None:
        self.base = base
        self.entries: list[Entry] = []
        self.used: dict[int, Resource] = {}
        self.written: dict[int, Resource] = {}
        self.last_used: list[Resource] | None = None
        self.size = 0  # of the batches and outside writes
        self.weight = 0  # of its snapshot, in which a small variable counts as SMALL
        self.checked = 0  # how many entries the guard has seen the weights after
        self.closed = ""  # why no later call can be reached from this snapshot
        self.lost = ""  # why none at all can
        self._batch_size = 0
        self.rewound_to: Entry | None = None
        self._dirty: dict[int, Resource] = {}

    def on_write(self, key: int) -> None:
        """Ahead of a write from outside the recorded calls."""
        if not (resource := self.used.get(key)):
            return
        if resource.size <= SMALL:
            self.base.add([resource])
            self._dirty[key] = resource
            return
        self.close("its weights are set from outside it too often to be saved")
        if key not in self.base:
            self.lost = "a weight that it uses has been set since"

    def close(self, why: str) -> None:
        self.closed = self.closed or why

    def append(self, call: Call, step: int, batch: Any) -> Entry:
        dirty, self._dirty = list(self._dirty.values()), {}
        if not len(self.entries) % MEASURED_BATCH:
            self._batch_size = sum(map(snapshot.bytes_of, call.inputs))
        size = self._batch_size
        if problem := self.closed or self.lost:
            return Entry(self, call, step, batch, Snapshot(), problem=problem, size=size)
        self.entries.append(entry := Entry(self, call, step, batch, Snapshot(dirty), size=size))
        self.size += size_of(dirty) + size
        return entry

    def first_after_which(self, holds: Callable[[], bool]) -> Entry | None:
        if self.lost:
            raise Unrepeatable(self.lost)
        with self.base.restored():
            for number, entry in enumerate(self.entries):
                entry.run_again()
                if number >= self.checked and holds():
                    return entry
        return None


class Recorder(threading.local):
    """Each thread has its own. A journal is held by its graphs, and so ends with the model."""

    _all: weakref.WeakSet[Journal] = weakref.WeakSet()

    def __init__(self) -> None:
        self._budget = Budget(share=time_share())
        self._latest: Callable[[], Journal | None] = lambda: None

    @property
    def journal(self) -> Journal | None:
        return self._latest()

    def on_write(self, key: int) -> None:
        for journal in list(self._all) if self._all else ():
            journal.on_write(key)

    def is_due(self, call: Call, written: list[Resource]) -> bool:
        """Should this call begin a new journal?"""
        journal = self.journal
        if not journal or self._budget.allows():
            return True
        if journal.size > FEW_BATCHES and journal.size > 4 * journal.weight:
            return True  # a snapshot is little beside the making of those batches
        if journal.size > KEPT_BATCHES:
            if not state.job.only_records or self._budget.allows(on_credit=1):
                return True
            journal.close("its batches are too large to keep until the next snapshot")
        if safety.effects(call.trace, call.graph).beyond_variables:
            return size_of(written) <= (CHEAP if state.job.only_records else IN_MEMORY)
        return bool(journal.closed or journal.lost) and self._budget.allows(on_credit=3)

    def forget(self) -> None:
        """The variables have been set anew."""
        self._latest = lambda: None

    def begin(self, base: Snapshot | None = None) -> Journal:
        """`base` is a snapshot that has been taken for a stop."""
        if old := self.journal:
            self._all.discard(old)
            old.base, old.entries, old.lost = Snapshot(), [], "its snapshot has been replaced"
        journal = Journal(base or Snapshot())
        self._latest = weakref.ref(journal)
        self._all.add(journal)
        return journal

    def record(self, journal: Journal, call: Call, step: int, batch: Any) -> Entry:
        """Ahead of the call, unless the journal was begun with the snapshot from before it."""
        used, written = safety.variables(call)
        if journal.last_used is not used:  # as a rule it is the same graph, with nothing new
            journal.last_used = used
            new = [resource for resource in written if resource.key not in journal.base]
            if new and not (journal.closed or journal.lost):
                self._save(journal, new)
            journal.weight += sum(max(resource.size, SMALL) for resource in new)
            journal.used.update((resource.key, resource) for resource in used)
            journal.written.update((resource.key, resource) for resource in written)
        for other in list(self._all) if len(self._all) > 1 else ():
            for resource in written if other is not journal else ():
                other.on_write(resource.key)
        entry = journal.append(call, step, batch)
        if effect := safety.effects(call.trace, call.graph).beyond_variables:
            journal.close(f"it {effect}, and its weights are too many to save at each step")
        return entry

    def _save(self, journal: Journal, things: list[Resource]) -> None:
        on_disk = (size := size_of(things)) > IN_MEMORY
        with self._budget.spending(0 if on_disk else size / BYTES_A_SECOND):
            try:
                journal.base.add(things, on_disk)
            except OSError as error:
                diagnostics.note("Could not save a snapshot", error)
                journal.lost = f"its snapshot could not be saved ({error.strerror})"
                if not state.job.only_records:
                    say_once(f"Steps cannot be replayed, as a snapshot failed: {error.strerror}.")
                state.stop_recording(f"A snapshot failed: {error.strerror}")


def time_share() -> float:
    return RECORDING_SHARE if state.job.only_records else TIME_SHARE


def kept_outputs(result: Any) -> list[Any]:
    leaves = logged_loss(result) or values.leaves(result)
    return [leaf for leaf in leaves if not leaf.ndim or leaf.shape.num_elements() <= KEPT_VALUES]
