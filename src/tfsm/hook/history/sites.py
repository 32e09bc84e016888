"""The lines that train. A replay finds the recorded one again by its text, or else its number."""

from __future__ import annotations

import functools
import hashlib
import linecache
import threading
import weakref
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..model import user_code
from ..model.run import Run
from ..rerun.snapshot import Resource
from . import variables

FIT = "fit"
Inputs = dict[str, Any]  # see sources/inputs.py
Line = tuple[str, int]
Where = tuple[str, tuple[Line, ...]]  # a label, and the user's lines that have led to it


@dataclass(eq=False)
class TrainingSite:
    """One line that trains one set of weights."""

    label: str
    number: int  # among the main thread's, or else -1
    marks: list[str]  # one for each of its lines, and then how many sites those had before
    numbers: Inputs  # at its first call
    dials: dict[int, float]  # the same, by key
    age: int = 0
    owner: Callable[[], object] = lambda: None  # of its latest call
    used: list[Resource] = field(default_factory=list)  # only in a replay


class Sites:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.count = 0
        # By the id of a weight's handle, which is there too: an id is used again.
        self._known: dict[tuple[Where, int], tuple[Callable[[], object], TrainingSite]] = {}
        self._latest: dict[Where, TrainingSite] = {}
        self._counts: Counter[Where] = Counter()

    def at(self, where: Where) -> TrainingSite | None:
        return self._latest.get(where)

    def next_marks(self, where: Where) -> list[str]:
        lines = ("".join(_marks(file)[line - 1 : line]) for file, line in where[1])
        return [*lines, str(self._counts[where])]

    def find(
        self, where: Where, inputs: Inputs, used: list[Resource], owner: object, is_closed: bool
    ) -> tuple[TrainingSite, int]:
        """With the number of the site that last trained there."""
        earlier = self._latest.get(where)
        if earlier and (not owner or earlier.owner() is owner):
            site = earlier
        else:  # another graph of the same weights may list them in another order
            anchor = min((r.handle for r in used if r.is_weight), key=id, default=self)
            known = self._known.get(key := (where, id(anchor)))
            is_known = known and known[0]() is anchor
            site = known[1] if known and is_known else self._new(where, inputs, used, is_closed)
            self._known[key], self._latest[where] = (weakref.ref(anchor), site), site
            site.owner = weakref.ref(owner) if owner else site.owner
        if self._run.mode.is_replay and used:
            site.used = used
        return site, (earlier if earlier and site.age else site).number

    def _new(
        self, where: Where, inputs: Inputs, used: list[Resource], is_closed: bool
    ) -> TrainingSite:
        is_wanted = self._run.recorder.is_on or self._run.mode.is_replay
        if not (is_wanted and threading.current_thread() is threading.main_thread()):
            return TrainingSite(where[0], -1, [], {}, {})
        found = used if used and is_closed else variables.everything(used)
        numbers = {key: value for key, value in inputs.items() if is_number(value)}
        dials = {r.key: float(r.read()) for r in found if variables.is_dial(r)}
        site = TrainingSite(where[0], self.count, self.next_marks(where), numbers, dials)
        self.count += 1
        self._counts[where] += 1
        return site


def is_number(value: object) -> bool:
    return type(value) in (bool, int, float)


def are_in_the_code(marks: list[str]) -> bool:
    """Has no edit touched those lines?"""

    def is_present(mark: str) -> bool:
        files = user_code.from_project(mark.rpartition(":")[0])
        return any(mark in _marks(file) for file in files)

    return bool(marks[:-1]) and all(map(is_present, marks[:-1]))


@functools.cache
def _marks(file: str) -> list[str]:
    """For each line: the file, and a hash of its text and of how often that came before."""
    seen: Counter[str] = Counter()
    name, found = user_code.in_project(file), []
    for text in (line.partition("#")[0].strip() for line in linecache.getlines(file)):
        seen[text] += 1
        found.append(f"{name}:{hashlib.sha256(f'{seen[text]} {text}'.encode()).hexdigest()[:6]}")
    return found
