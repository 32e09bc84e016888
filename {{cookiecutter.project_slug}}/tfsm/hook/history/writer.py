"""Write a record, whole or not at all."""

from __future__ import annotations

import dataclasses
import json
import math
import os
import time
import zipfile
from pathlib import Path
from typing import Any, cast

import numpy as np
import tensorflow as tf

from ..debugger import values
from ..protocol import diagnostics, history, record, secrets, state
from ..protocol.findings import TURN_OFF, Reported
from ..rerun import snapshot
from ..rerun.recorder import MB
from ..rerun.safety import Unrepeatable
from ..rerun.snapshot import Resource, Snapshot
from . import tensors, variables
from .flight import is_number
from .reels import FIT, Reel, Take

KEPT_RECORDS = 3  # of each host
EARLIER_TAKES = 5000
LEAD = 10  # takes before a takeoff, in which a fix can show. A replay runs all that it is given.
SLACK = 2000  # bytes for each take's and each variable's headers and share of the manifest

_written: list[tuple[Path, int]] = []  # each with its step


class Impossible(Exception):
    """Its text is a clause that says why."""


def save(take: Take, finding: Reported) -> str:
    """Give a sentence with the command that opens it."""
    folder = Path(state.job.output_dir, record.FOLDER)
    name = f"{os.environ['SM_CURRENT_HOST']}-{len(_written) + 1}-step-{take.step}"
    file = folder / record.PATTERN.replace("*", name)
    partial = folder / f".{name}.partial"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with zipfile.ZipFile(partial, "w") as archive:
            manifest = _Writer(archive, take).write(finding)
            archive.writestr(record.MANIFEST, json.dumps(manifest, allow_nan=False))
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
    _written.append((file, take.step))
    for old, _ in _written[:-KEPT_RECORDS]:
        old.unlink(missing_ok=True)
    earlier = [f" (step {step} is now {_run()}@{step})" for _, step in _written[-2:-1]]
    return f"To open its record{''.join(earlier)}: tfsm debug --replay {_run()}"


def hardware() -> str:
    return "GPU" if tf.config.get_visible_devices("GPU") else "CPU"


def _run() -> str:
    return state.job.name.removeprefix("tfsm-") or os.environ["TRAINING_JOB_NAME"]


class _Writer:
    def __init__(self, archive: zipfile.ZipFile, take: Take) -> None:
        self._archive, self._take = archive, take
        self._room = state.job.record_mb * MB
        self._names: dict[int, tuple[object, str]] = {}  # each with what holds its id
        self._counted: set[int] = set()
        self._arrays = 0
        self._things: list[Resource] = []

    def write(self, finding: Reported) -> record.Manifest:
        take, job = self._take, state.job
        self._choose_variables()
        exact = self._exact_variables()
        clip = take.clip() if finding.rule == "divergence" else None
        later = list(clip.later) if clip else []
        later = later[: next((n for n, t in enumerate(later) if not self._admits([t])), None)]
        reel, earlier = self._earlier(clip.reels if clip else take.flight.reels, bool(clip), exact)
        if not (reel or exact or not self._things):
            raise Impossible("the variables from before it could not be kept")
        takes = list(map(self._describe, [*earlier, take, *later]))
        takes[len(earlier)]["variables"] = exact
        if reel:
            takes[0]["variables"] = [
                exact[index] if exact and r.key not in reel else self._put(reel.value(r))
                for index, r in enumerate(self._things)
            ]
        described = variables.describe(self._things, _used([*earlier, take, *later]))
        for entry, resource in zip(described, self._things):
            entry["first"] = _finite(take.stage and take.stage.dials.get(resource.key))
        withheld = secrets.withheld(job.hyperparameters)
        known = secrets.named(job.hyperparameters, job.arguments)
        message = secrets.masked(finding.message.partition(f"\n{TURN_OFF}")[0], known)
        losses = state.history.series("loss")
        return record.Manifest(
            format=record.FORMAT,
            run=_run(),
            time=time.time(),
            hardware=hardware(),
            script=job.script,
            hyperparameters={k: v for k, v in job.hyperparameters.items() if k not in withheld},
            withheld=withheld,
            module=job.module,
            arguments=secrets.masked_words(job.arguments, job.hyperparameters),
            spellings={
                name: words
                for name, words in job.spellings.items()
                if name not in withheld and secrets.masked_words(words, known) == words
            },
            sources=job.hashes,
            finding=cast(record.Finding, dataclasses.asdict(finding) | {"message": message}),
            is_origin=not all(map(math.isfinite, losses)),
            variables=described,
            takes=takes,
            failing=len(earlier),
            history={name: self._put(_table(name)) for name in history.NAMES},
        )

    def _choose_variables(self) -> None:
        """A loop may use variables that none of its takes shows, such as an eager optimizer's."""
        take = self._take
        own = variables.distinct(take.used)
        is_closed = take.label == FIT and take.entry
        if not self._admits([take], own):
            raise Impossible("its variables and its batch are larger than record_mb")
        known = {id(resource.variable) for resource in own}
        others = [] if is_closed else variables.everything()
        others = [resource for resource in others if id(resource.variable) not in known]
        if not self._admits([], others):
            raise Impossible("the script's variables are larger than record_mb")
        self._things = variables.distinct([*own, *others])

    def _exact_variables(self) -> list[str]:
        """Not if they are flawed already: a replay must then start earlier to find the cause."""
        take = self._take
        with diagnostics.swallowed("go back to just before the step", Unrepeatable), take.rewound():
            if not (take.age and any(values.flaw(r.read()) for r in take.used if r.is_weight)):
                return [self._put(resource.read()) for resource in self._things]
        self._room += _size_of(self._things)
        return []

    def _earlier(
        self, reels: list[Reel], is_takeoff: bool, exact: list[str]
    ) -> tuple[Reel | None, list[Take]]:
        """As many takes as there is room for, with the reel at whose start they begin."""
        choices: list[tuple[Reel, list[Take]]] = []
        for index, reel in enumerate(reels):
            takes = [take for each in reels[index:] for take in each.takes]
            if self._take in takes:
                choices.append((reel, takes[: takes.index(self._take)]))
            elif not exact and all(take.step <= self._take.step for take in takes):
                choices.append((reel, takes))  # older variables are better than none
        if is_takeoff or not exact:
            choices.sort(key=lambda c: (len(c[1]) < LEAD, abs(len(c[1]) - LEAD)))
        for reel, takes in choices:
            changed = [r for r in self._things if not exact or r.key in reel]
            is_useful = not exact or 0 < len(takes) <= EARLIER_TAKES
            if is_useful and self._admits(takes, changed):
                return reel, takes
        return (choices[-1][0], []) if choices and not exact else (None, [])

    def _admits(self, takes: list[Take], things: list[Resource] | None = None) -> bool:
        """If there is room for them, it is taken."""
        found = {id(leaf): leaf for take in takes for leaf in tensors.leaves(take.inputs)}
        new = found.keys() - self._counted
        size = sum(snapshot.bytes_of(part) for key in new for part in tensors.parts(found[key]))
        size += sum(
            SLACK + _size_of(take.writes.resources if take.writes else []) for take in takes
        )
        if (size := size + _size_of(things or [])) > self._room:
            return False
        self._room -= size
        self._counted |= new
        return True

    def _describe(self, take: Take) -> record.Take:
        assert take.stage
        written = take.writes or Snapshot()
        return record.Take(
            step=take.step,
            epoch=take.epoch,
            stage=take.stage.number,
            after=take.after,
            label=take.label,
            age=take.age,
            inputs={
                key: record.Input(
                    arrays=[list(map(self._put_once, tensors.parts(t))) for t in tensors.leaves(v)],
                    number=_finite(v),
                    first=_finite(take.stage.numbers.get(key)),
                )
                for key, v in take.inputs.items()
            },
            writes={
                str(index): self._put(written.value(resource.key))
                for index, resource in enumerate(self._things if take.writes else ())
                if resource.key in written
            },
            variables=[],
        )

    def _put_once(self, part: Any) -> str:
        if id(part) not in self._names:
            self._names[id(part)] = part, self._put(part)
        return self._names[id(part)][1]

    def _put(self, part: Any) -> str:
        array, is_serialized = tensors.to_array(part)
        self._arrays += 1
        name = f"{tensors.SERIALIZED * is_serialized}{self._arrays}"
        with self._archive.open(f"{name}.npy", "w", force_zip64=array.nbytes > 2**30) as member:
            np.save(member, array, allow_pickle=False)
        return name


def _used(takes: list[Take]) -> list[Resource]:
    return [resource for used in {id(t.used): t.used for t in takes}.values() for resource in used]


def _size_of(things: list[Resource]) -> int:
    return snapshot.size_of(things) + SLACK * len(things)


def _finite(value: Any) -> record.Number:
    is_flawed = type(value) is float and not math.isfinite(value)
    return value if is_number(value) and not is_flawed else None


def _table(name: str) -> Any:
    series = state.history.series(name)
    return np.array([series.steps, series], np.float64)
