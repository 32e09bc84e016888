"""The format of a record: one .npz file of plain arrays, with a manifest in JSON."""

from __future__ import annotations

import hashlib
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict, Union, cast, get_args, get_origin, get_type_hints

from .findings import Reported

FORMAT = 1
MANIFEST = "record.json"
LARGEST_MANIFEST = 32 * 2**20  # bytes
FOLDER = "data"  # in the output folder. SageMaker uploads it also when a job fails.
PATTERN = "tfsm-record-*.npz"
ON_REQUEST = "-now"  # follows the host's name in that of a record which is no failure's
Number = Union[bool, int, float, None]


class Finding(TypedDict):
    rule: str
    step: int
    file: str
    line: int
    message: str


class Variable(TypedDict):
    name: str
    dtype: str
    shape: list[int]
    is_own: bool  # the recorded steps are known to use it
    is_weight: bool
    first: Number  # at the first step, if it is a setting such as the learning rate


class Input(TypedDict):
    """An argument of the step, or a local of its loop."""

    arrays: list[list[str]]  # the parts of each tensor in it
    number: Number
    first: Number  # at the first step


class Take(TypedDict):
    """One call or tape that trains. Most steps have one."""

    step: int
    epoch: int
    stage: int
    after: int  # the stage that last ran on its line
    label: str
    age: int  # how many takes its stage had had
    inputs: dict[str, Input]
    writes: dict[str, str]  # arrays of the variables that were set since the take before, by index
    variables: list[str]  # an array for each, if they were saved ahead of this take


class Manifest(TypedDict):
    format: int
    run: str
    time: float
    hardware: str
    script: str  # from the source folder
    hyperparameters: dict[str, str]
    withheld: list[str]  # those that look like secrets
    sources: dict[str, str]  # each file's hash
    finding: Finding
    is_origin: bool  # this host's own loss was flawed, and not only the weights that all share
    variables: list[Variable]
    takes: list[Take]
    failing: int  # the index of a take
    history: dict[str, str]  # arrays of steps and values
    module: str  # the script's name, if it ran as `python -m` would run it
    arguments: list[str]  # after the hyperparameters, with secrets masked
    spellings: dict[str, list[str]]  # of hyperparameters that did not arrive as `--name value`
    sites: dict[str, list[str]]  # by a stage's number: marks by which to find its lines again
    lacks: str  # what a replay would need, and could not be kept


@dataclass
class Record:
    file: Path
    manifest: Manifest

    @property
    def step(self) -> int:
        return self.manifest["takes"][self.manifest["failing"]]["step"]


class Outcome(TypedDict):
    recurs: bool
    shift: int  # by which the replay's stages were numbered higher than the record's


class Unreadable(Exception):
    """Its text follows the file's name, and names the fix."""


def is_requested(name: str) -> bool:
    return f"{ON_REQUEST}-" in name


def damaged(why: object) -> Unreadable:
    return Unreadable(f"is cut short or damaged ({why}). Copy or fetch it again.")


def read(file: str | Path) -> Manifest:
    foreign = Unreadable(f"is no record of tfsm's. Give a file named {PATTERN}.")
    try:
        with zipfile.ZipFile(file) as archive:
            if MANIFEST not in (members := set(archive.namelist())):
                raise foreign
            with archive.open(MANIFEST) as stream:
                found = json.loads(stream.read(LARGEST_MANIFEST))
    except OSError as error:
        raise Unreadable(f"cannot be read: {error.strerror or error}.") from None
    except Unreadable:
        raise
    except Exception as error:  # a damaged archive has many ways to fail
        raise (damaged(error) if Path(file).match(PATTERN) else foreign) from None
    if not (isinstance(found, dict) and _fits(found.get("format"), int)):
        raise foreign
    if found["format"] > FORMAT:
        raise Unreadable(
            f"has format {found['format']}, which is newer than this tfsm's {FORMAT}. "
            "Run `tfsm update`."
        )
    # Earlier ones lack these.
    found = {"module": "", "arguments": [], "spellings": {}, "sites": {}, "lacks": "", **found}
    if not (_fits(found, Manifest) and _is_whole(manifest := cast(Manifest, found), members)):
        raise damaged("its manifest does not add up")
    return manifest


def unpacked_size(file: str | Path) -> int:
    with zipfile.ZipFile(file) as archive:
        return sum(member.file_size for member in archive.infolist())


def finding(manifest: Manifest) -> Reported:
    found = manifest["finding"]
    return Reported(found["rule"], found["step"], found["file"], found["line"], found["message"])


def start(manifest: Manifest, from_step: int, is_edited: bool) -> int:
    """The take with which a replay begins."""
    later = manifest["takes"][manifest["failing"] + 1 :]
    # A divergence began before its loss showed it, and a fix must have its effect there.
    needs_lead = manifest["finding"]["rule"] == "divergence" and (is_edited or not later)
    starts = enumerate([] if needs_lead else manifest["takes"][: manifest["failing"] + 1])
    return max((n for n, t in starts if t["variables"] and t["step"] <= from_step), default=0)


def outcome_name(manifest: Manifest) -> str:
    """Of the file in which a replay of unchanged code leaves its `Outcome`, in its own run."""
    identity = f"{manifest['run']} {manifest['time']}".encode(errors="replace")
    return f".replayed-{hashlib.sha256(identity).hexdigest()[:16]}"


def _is_whole(manifest: Manifest, members: set[str]) -> bool:
    takes, count = manifest["takes"], len(manifest["variables"])
    inputs = [given for take in takes for given in take["inputs"].values()]
    named = [name for given in inputs for parts in given["arrays"] for name in parts]
    named += [*manifest["history"].values(), *(n for take in takes for n in take["variables"])]
    named += [name for take in takes for name in take["writes"].values()]
    return (
        0 <= manifest["failing"] < len(takes)
        and len(takes[0]["variables"]) == count
        and all(len(take["variables"]) in (0, count) for take in takes)
        and all(f"{name}.npy" in members for name in named)
    )


_fields: dict[object, dict[str, Any]] = {
    kind: get_type_hints(kind) for kind in (Finding, Variable, Input, Take, Manifest)
}


def _fits(value: Any, kind: Any) -> bool:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Union:
        return type(value) in parts
    if origin in (list, dict):
        items = value.values() if type(value) is dict else value
        return type(value) is origin and all(_fits(item, parts[-1]) for item in items)
    if kind in _fields:
        fields = _fields[kind].items()
        return type(value) is dict and all(n in value and _fits(value[n], k) for n, k in fields)
    return type(value) is kind
