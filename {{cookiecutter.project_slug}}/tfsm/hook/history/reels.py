"""The latest steps' inputs, and the variables as they were before the first of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..rerun.recorder import KEPT_BATCHES, MB
from ..rerun.safety import Unrepeatable
from ..rerun.snapshot import Resource, Snapshot

if TYPE_CHECKING:
    from ..rerun.recorder import Entry
    from .flight import Flight

REEL_TAKES, REEL_BYTES = 50, 4 * MB  # a fuller reel ends at the next snapshot
IN_MEMORY = 8 * MB  # of a reel's own values. The rest go to disk.
LATER_TAKES, LATER_BYTES = 1000, 16 * MB  # after a takeoff
FIT = "fit"
Site = tuple[object, ...]  # a label, and the user's lines that have led to it
Inputs = dict[str, Any]  # see steps/inputs.py


@dataclass(eq=False)
class Stage:
    """One line that trains one set of weights. Every run of the script numbers them alike."""

    number: int
    numbers: Inputs  # at its first take
    dials: dict[int, float]  # the same, by key
    age: int = 0
    owner: Callable[[], object] = lambda: None  # of its latest take
    latest: Take | None = None  # only in a replay


@dataclass(eq=False)
class Take:
    """One call or tape that trains."""

    flight: Flight
    site: Site
    inputs: Inputs
    epoch: int = 0
    step: int = 0
    stage: Stage | None = None  # this and the rest, once it is known to train
    after: int = -1
    age: int = 0
    used: Sequence[Resource] = ()
    writes: Snapshot | None = None  # since the take before, that a replay would not repeat
    entry: Callable[[], Entry | None] | None = None  # of a graph
    undo: Snapshot | None = None  # of a tape: all that has been written since it began
    clip: Callable[[], Clip | None] = lambda: None

    @property
    def label(self) -> str:
        return str(self.site[0])

    def rewound(self) -> AbstractContextManager[None]:
        if entry := self.entry and self.entry():
            return entry.rewound()
        if self.undo is None:
            raise Unrepeatable("its variables have been written since")
        return self.undo.restored()


class Reel:
    def __init__(self, shared: Snapshot | None) -> None:
        """`shared` has been taken for another purpose, at the same moment."""
        self._shared, self._own, self._held = shared or Snapshot(), Snapshot(), 0
        self.takes: list[Take] = []
        self.size = 0
        self.has_gap = False  # its batches have grown too large to keep

    def __contains__(self, key: int) -> bool:
        return key in self._shared or key in self._own

    @property
    def is_full(self) -> bool:
        return self.has_gap or len(self.takes) >= REEL_TAKES or self.size > REEL_BYTES

    def add(self, take: Take, size: int) -> None:
        self.size += size
        if self.size > REEL_BYTES + KEPT_BATCHES:
            self.takes, self.has_gap = [], True
        else:
            self.takes.append(take)

    def before_write(self, resource: Resource) -> None:
        if resource.key not in self:
            self._held += resource.size
            self._own.add([resource], on_disk=self._held > IN_MEMORY)

    def value(self, resource: Resource) -> Any:
        """At its start."""
        for snapshot in (self._shared, self._own):
            if resource.key in snapshot:
                return snapshot.value(resource.key)
        return resource.read()


@dataclass(eq=False)
class Clip:
    """What surrounds a take that may prove to be the start of a divergence."""

    reels: list[Reel]
    later: list[Take] = field(default_factory=list)
    size: int = 0

    def add(self, take: Take, size: int) -> None:
        self.size += size
        if self.size <= LATER_BYTES and len(self.later) < LATER_TAKES:
            self.later.append(take)
