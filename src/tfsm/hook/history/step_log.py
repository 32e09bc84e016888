"""The latest steps: snapshots of the variables, each with the calls since."""

from __future__ import annotations

import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from ..model import values
from ..model.threads import here
from ..rerun import effects, snapshot
from ..rerun.effects import Unrepeatable
from ..rerun.snapshot import MB, SMALL, Resource, Snapshot
from ..tracing.calls import Call, to_tensors
from .sites import Inputs, TrainingSite

KEPT_BATCHES = 64 * MB  # since one snapshot
EARLIER_CALLS, EARLIER_BYTES = 50, 16 * MB  # that are kept from before the latest snapshot
LATER_CALLS, LATER_BYTES = 1000, 16 * MB  # that a saved step may be followed by
OVERHEAD = 3000  # bytes that a call holds besides its batch
SCALAR = 8  # bytes
TOLERANCE = 1e-4  # a GPU does not repeat itself to the bit
KEPT_VALUES = 1000  # in an output that is kept to check a rerun by


@dataclass(eq=False)
class LoggedCall:
    """One call or tape that trains. Most steps have one."""

    site: TrainingSite
    step: int
    epoch: int
    inputs: Inputs
    size: int
    used: list[Resource]
    call: Call | None  # None for a tape
    lacks: str = ""  # why its batch is not among the inputs
    after: int = -1  # the number of the site that last trained on its line
    age: int = 0  # how many calls its site had had
    writes: Snapshot | None = None  # from outside the steps, since the call before
    settings: frozenset[int] = frozenset()  # the keys of those that a replay would not repeat
    problem: str = ""  # why this process cannot go back to just before it
    outputs: list[Any] = field(default_factory=list)
    time: float = field(default_factory=time.perf_counter)

    def run_again(self) -> None:
        assert self.call
        if self.writes:
            self.writes.restore()
        result, _ = self.call.execute(to_tensors(self.call.feed))
        if not values.are_close(self.outputs, kept_outputs(result), TOLERANCE):
            raise Unrepeatable(f"step {self.step} gives another loss than it did")


@dataclass(eq=False)
class Segment:
    """Its snapshot gets each variable ahead of that one's first write."""

    snapshot: Snapshot | None
    calls: list[LoggedCall] = field(default_factory=list)
    size: int = 0  # of the calls
    gap: str = ""  # why its calls are not kept


class StepLog:
    """Of the sites that train in turn on one thread. It lives as long as their weights."""

    def __init__(self, is_fit: bool, is_closed: bool) -> None:
        """If it is closed, its graphs show all the variables that its steps use."""
        self.is_fit, self.is_closed = is_fit, is_closed
        self.segments: list[Segment] = []
        self.used: dict[int, Resource] = {}  # by its graphs
        self.dials: set[int] = set()
        self.problem = ""  # for the next call
        self.needs_snapshot = True  # no record could go on from the latest
        self.followers: weakref.WeakSet[SavedStep] = weakref.WeakSet()
        self.written: dict[int, tuple[Any, bool]] = {}  # handles, and whether it was a setting

    def begin(self, base: Snapshot | None, gap: str = "") -> None:
        kept: list[Segment] = []
        calls = size = 0
        for segment in reversed(self.segments if not self.needs_snapshot else []):
            size += segment.size + (segment.snapshot.size if segment.snapshot else 0)
            if segment.gap or size > EARLIER_BYTES or calls >= EARLIER_CALLS:
                break
            kept.insert(0, segment)
            calls += len(segment.calls)
        self.segments = [*kept, Segment(base, gap=gap)]
        self.problem, self.needs_snapshot = "", False

    def give_up(self, why: str, keeps_snapshot: bool = False) -> None:
        """Until the next snapshot."""
        base = self.segments[-1].snapshot if keeps_snapshot else None
        self.segments = [Segment(base, gap=why)]

    def on_write(self, key: int, handle: Any) -> None:
        """Other than by a step's graph. A replay runs a loop's body, but no callback."""
        is_setting = key in self.dials or (self.is_fit and not here.turn)
        if is_setting or key in self.used:
            self.written[key] = handle, is_setting

    def take_writes(self, logged: LoggedCall, keeps_all: bool) -> None:
        """Unless it keeps all, it keeps those that a record needs."""
        written, self.written = self.written, {}
        kept = []
        for key, (handle, is_setting) in written.items():
            resource = (
                (self.used.get(key) or snapshot.behind(handle)) if keeps_all or is_setting else None
            )
            if resource and resource.size <= SMALL:
                kept.append(resource)
            else:
                self.problem = "its weights are set from outside it too often to be saved"
                self.needs_snapshot |= bool(resource and is_setting)
        if kept:
            logged.writes = Snapshot(kept)
            logged.settings = frozenset(r.key for r in kept if written[r.key][1])
            logged.size += logged.writes.size

    def add(self, logged: LoggedCall) -> None:
        logged.size += OVERHEAD
        segment = self.segments[-1]
        if segment.calls and segment.size + logged.size > KEPT_BATCHES:
            self.give_up("its batches are too large to keep until the next snapshot", True)
        elif self.needs_snapshot:
            self.give_up(self.problem, True)
        if not (segment := self.segments[-1]).gap:
            segment.size += logged.size * bool(segment.calls)  # the first may hold all the data
            segment.calls.append(logged)
        logged.problem = segment.gap or self.problem
        if not logged.call:
            self.problem = "it is part of an eager loop"
        elif not self.problem and (effect := effects.of(logged.call).beyond_variables):
            self.problem = f"it {effect}, and its weights are too many to save at each step"
        for follower in list(self.followers) if self.followers else ():
            follower.follow(logged)


class SavedStep:
    """A call with what has led up to it, for as long as someone keeps this."""

    def __init__(self, log: StepLog, logged: LoggedCall, follows: bool = False) -> None:
        self.logged, self.is_closed = logged, log.is_closed
        self.later: list[LoggedCall] = []
        self._later_size = 0
        found = [n for n, segment in enumerate(log.segments) if logged in segment.calls]
        self.gap = "" if found else logged.problem or "its snapshot has been replaced"
        self.segments = log.segments[: found[0] + 1] if found else log.segments[-1:]
        # What is first written later still has the value that it had.
        self.rest = [s.snapshot for s in log.segments[len(self.segments) :] if found and s.snapshot]
        self.rest.append(Snapshot(r for r in log.used.values() if r.size <= SCALAR))
        if follows:
            log.followers.add(self)

    @property
    def earlier(self) -> list[LoggedCall]:
        """Since its snapshot."""
        calls = [] if self.gap else self.segments[-1].calls
        return calls[: calls.index(self.logged)] if calls else []

    @property
    def seconds(self) -> float:
        """About what going back to it takes."""
        return self.logged.time - (self.earlier or [self.logged])[0].time

    def follow(self, logged: LoggedCall) -> None:
        self._later_size += logged.size
        if self._later_size <= LATER_BYTES and len(self.later) < LATER_CALLS:
            self.later.append(logged)

    def value(self, resource: Resource, segment: int = -1) -> Any:
        """At the start of one of its segments."""
        for kept in (*(each.snapshot for each in self.segments[segment:]), *self.rest):
            if kept and resource.key in kept:
                return kept.value(resource.key)
        return resource.read()

    def before(self, logged: LoggedCall) -> SavedStep:
        """Of an earlier call of the same segment."""
        saved = object.__new__(SavedStep)
        vars(saved).update(vars(self), logged=logged, later=[])
        return saved

    @contextmanager
    def rewound(self) -> Iterator[None]:
        """With the variables as they were just before it."""
        with self._restored():
            for logged in self.earlier:
                logged.run_again()
            if self.logged.writes:
                self.logged.writes.restore()
            yield

    def at_snapshot(self) -> SavedStep:
        """The same call, to be run on older variables where the exact ones are out of reach."""
        if not (base := self.segments[-1].snapshot):
            raise Unrepeatable(self.gap)
        saved = self.before(replace(self.logged, problem="", writes=None))
        saved.gap, saved.segments = "", [Segment(base, [saved.logged])]
        return saved

    def first_after_which(self, holds: Callable[[], bool]) -> SavedStep:
        """It is known to hold after this one."""
        if not self.earlier:
            return self
        with self._restored():
            for logged in self.earlier:
                logged.run_again()
                if holds():
                    return self.before(logged)
        return self

    @contextmanager
    def _restored(self) -> Iterator[None]:
        if problem := self.gap or self.logged.problem:
            raise Unrepeatable(problem)
        whole = Snapshot()
        for kept in (*reversed(self.rest), self.segments[-1].snapshot):
            for value, resource in kept.pairs if kept else ():
                whole.put(resource, value)
        with whole.restored():
            yield


def kept_outputs(result: Any) -> list[Any]:
    leaves = values.logged_loss(result) or values.leaves(result)
    return [leaf for leaf in leaves if not leaf.ndim or leaf.shape.num_elements() <= KEPT_VALUES]
