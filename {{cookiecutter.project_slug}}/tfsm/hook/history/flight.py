"""Number the script's stages of training, and keep their latest takes."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable
from typing import Any

from ..protocol import diagnostics, state
from ..rerun import snapshot
from ..rerun.recorder import MB, Budget
from ..rerun.snapshot import SMALL, Resource, Snapshot
from . import variables
from .reels import FIT, Clip, Inputs, Reel, Site, Stage, Take

TIME_SHARE = 0.005  # for the snapshots of an eager loop
KEPT_REELS = 16 * MB
OVERHEAD = 4000  # bytes that a take holds besides its batch


class Flight:
    """It follows the main thread alone."""

    def __init__(self) -> None:
        self.reels: list[Reel] = []  # the latest, and the one before
        self.latest: Take | None = None
        self.writes: dict[int, Any] = {}  # for the next take: handles, by their key
        self.stages = 0
        # By a site and the id of a weight's handle, which is there too: an id is used again.
        self._stages: dict[tuple[Site, int], tuple[Callable[[], object], Stage]] = {}
        self._by_site: dict[Site, Stage] = {}  # the latest at each
        self._stage: Stage | None = None
        self._label = ""
        self._is_plain_loop = state.is_for_the_record  # until a graph trains
        self._kept: weakref.WeakSet[Reel] = weakref.WeakSet()  # with those of the clips
        self._clips: list[Callable[[], Clip | None]] = []
        self._logged: list[Take] = []  # each write goes into their `undo`
        self._exact: list[Take] = []  # the next write ends their `undo`
        self._written: object = None  # by the latest graph
        self._routine: set[int] = set()  # keys whose further writes are of no interest
        self._resources: dict[int, Resource] = {}
        self._budget = Budget(share=TIME_SHARE)

    def stage_at(self, site: Site) -> Stage | None:
        return self._by_site.get(site)

    def begin(self, site: Site, inputs: Inputs, epoch: int = 0, is_eager: bool = False) -> Take:
        self.latest = take = Take(self, site, inputs, epoch)
        if is_eager:
            take.undo = Snapshot()
            self._logged.append(take)
        return take

    def pass_over(self, take: Take) -> None:
        """A tape has given sound values, or none that train. Its update need not be undone."""
        if take in self._logged:
            self._logged.remove(take)
            self._exact.append(take)

    def end_step(self) -> None:
        """Tapes that train nothing must not pile up."""
        self._forget_undo()
        self._exact, self._logged = self._logged, []

    def confirm(
        self,
        take: Take,
        step: int,
        size: int,
        used: list[Resource],
        written: list[Resource],
        base: Snapshot | None,
        owner: object = None,
    ) -> None:
        """It trains. `base` is a snapshot from just before it, if one has been taken anyway."""
        if take.stage:
            return
        earlier = self._by_site.get(take.site)
        is_known = earlier and (not owner or earlier.owner() is owner)
        stage = earlier if earlier and is_known else self._find_stage(take, used, owner)
        take.step, take.stage, take.age, take.used = step, stage, stage.age, used
        take.after = (earlier if earlier and stage.age else stage).number
        stage.age += 1
        if state.job.replay and used:
            stage.latest = take
        if stage is not self._stage and (not take.age or FIT in (take.label, self._label)):
            self.reels = []  # a replay cannot go from one to the other
        if stage is not self._stage or not self.reels:
            self._routine.clear()
        self._stage, self._label = stage, take.label
        self._is_plain_loop = self._is_plain_loop and not take.entry
        if self.writes:
            writes, self.writes = list(filter(None, map(snapshot.behind, self.writes.values()))), {}
            take.writes = Snapshot(resource for resource in writes if resource.size <= SMALL)
            size += snapshot.size_of(take.writes.resources)
            if len(take.writes.resources) < len(writes):
                self.reels = []
        self._wind(take, size + OVERHEAD, base)
        if written is not self._written:
            self._written = written
            for resource in written:
                self._before_write(resource)

    def clip(self, take: Take) -> Clip:
        """It follows the later takes for as long as the caller keeps it."""
        take.clip = weakref.ref(clip := Clip(list(self.reels)))
        self._clips.append(take.clip)
        return clip

    def is_routine(self, handle: Any) -> bool:
        """An eager update of a weight that no snapshot is waiting for, in a run with no stops."""
        return id(handle) in self._routine and not (self._logged or self._exact)

    def on_write(self, handle: Any) -> None:
        """Ahead of any write, other than by a step's graph."""
        key = id(handle)
        self._forget_undo()
        # A replay runs the body of a loop, but none of fit()'s callbacks.
        is_callbacks = self._label == FIT and state.here.phase == "fit" and not state.here.turn
        if self._stage and (is_callbacks or key in self._stage.dials):
            self.writes[key] = handle
        is_new = self.reels and key not in self.reels[-1]
        if (is_new or self._logged) and (resource := self._behind(handle)):
            for take in self._logged:
                if take.undo is not None:
                    take.undo.add([resource])
            if is_new:
                with self._budget.spending(pause=0):
                    self._before_write(resource)
        if self._is_plain_loop and self.reels and key not in self.writes:
            self._routine.add(key)

    def clear(self) -> None:
        self.reels, self.latest, self.writes = [], None, {}
        self._written, self._logged, self._resources = None, [], {}

    def _behind(self, handle: Any) -> Resource | None:
        """A forward pass writes the same statistics and seeds at each step."""
        if not (resource := self._resources.get(id(handle))):
            resource = snapshot.behind(handle)
            if resource and self._logged:
                self._resources[resource.key] = resource
        return resource

    def _forget_undo(self) -> None:
        while self._exact:
            self._exact.pop().undo = None

    def _forget(self, stage: Stage) -> None:
        if self._stage is stage:
            self.clear()

    def _find_stage(self, take: Take, used: list[Resource], owner: object) -> Stage:
        """Another graph of the same weights may list them in another order."""
        anchor = min((r.handle for r in used if r.is_weight), key=id, default=self)
        known = self._stages.get(key := (take.site, id(anchor)))
        stage = known[1] if known and known[0]() is anchor else self._new_stage(take, used)
        self._stages[key], self._by_site[take.site] = (weakref.ref(anchor), stage), stage
        if owner:  # the reels must not keep a model alive that the script has dropped
            stage.owner = weakref.ref(owner, lambda _: self._forget(stage))
        return stage

    def _new_stage(self, take: Take, used: list[Resource]) -> Stage:
        found = used if used and take.label == FIT and take.entry else variables.everything(used)
        if (size := snapshot.size_of(variables.distinct(used))) > state.job.record_mb * MB:
            state.stop_recording(
                f"The model's variables take {math.ceil(size / MB)} MB, which is over record_mb"
            )
        numbers = {key: value for key, value in take.inputs.items() if is_number(value)}
        dials = {r.key: float(r.read()) for r in found if variables.is_dial(r)}
        self.stages, self._resources = self.stages + 1, {}
        return Stage(self.stages - 1, numbers, dials)

    def _wind(self, take: Take, size: int, base: Snapshot | None) -> None:
        if not state.job.record:
            self.reels = []
            return
        if not self.reels or self.reels[-1].is_full:
            is_affordable = not take.entry and self._budget.allows()
            if base is not None or is_affordable or not take.age:
                self._kept.add(reel := Reel(take.undo if base is None else base))
                self.reels, self._written = [*self.reels[-1:], reel], None
                self._routine, self._resources = set(), {}
        if self.reels:
            self.reels[-1].add(take, size)
            if self.reels[0].has_gap or self.reels[0].size + self.reels[-1].size > KEPT_REELS:
                del self.reels[:-1]
        if self._clips:
            self._clips = [reference for reference in self._clips if reference()]
            for clip in filter(None, (reference() for reference in self._clips)):
                clip.add(take, size)

    def _before_write(self, resource: Resource) -> None:
        try:
            for reel in list(self._kept):
                reel.before_write(resource)
        except OSError as error:
            diagnostics.note("Could not save a snapshot", error)
            state.stop_recording(f"A snapshot failed: {error.strerror}")
            self.clear()


def is_number(value: object) -> bool:
    return type(value) in (bool, int, float)
