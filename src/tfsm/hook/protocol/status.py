"""What a running script tells of itself, and the two things that it can be asked for.

Both are files in the output folder. A request is an empty file, so it can carry nothing else.
"""

from __future__ import annotations

import json
import re
import time
from dataclasses import dataclass, field, fields
from pathlib import Path

from .diagnostics import swallowed

PATTERN = "status-*.json"  # with a host's name
STATUS, RECORD = "status", "record"
ANSWER_SECONDS = 0.5
# In a cloud job's prefix in S3. That request is one of the two words, and a number to answer with.
LIVE, REQUEST = "live", "request"
REQUEST_FORM = re.compile(f"({STATUS}|{RECORD}) [0-9a-f]{{16}}")
POLL_SECONDS = 5
LOG_LINE = "Status: "  # of a cloud job that cannot reach S3

# What the thread that trains is doing.
STEPS, INPUT, VALIDATION, PREDICTION = "steps", "waiting for input", "validation", "prediction"
CALLBACKS, TRACING, CHECKS, REST = "callbacks", "tracing", "tfsm's checks", "the rest"
ACTIVITIES = (STEPS, INPUT, VALIDATION, PREDICTION, CALLBACKS, TRACING, CHECKS, REST)
_ONLY_IF_ANY = (PREDICTION, CHECKS)


@dataclass
class Status:
    """Of one host. Times are in seconds, and sizes in bytes."""

    host: str = ""
    time: float = 0  # at which it was written
    has_ended: bool = False
    is_held: bool = False  # by the IDE
    is_stalled: bool = False
    # The lines that have led to its latest step, and whether it is past any loop that leads back.
    training_lines: list[int] = field(default_factory=list)
    is_past_training: bool = False
    step: int = 0  # that runs now or ran last
    step_age: float | None = None  # since one has ended
    loss: float | None = None  # the mean of the latest steps
    speed: float | None = None  # steps a second
    memory: int = 0
    room: int = 0  # that memory can still grow by
    activity: str = REST
    line: str = ""  # of the user's, as file:number
    threads: list[str] = field(default_factory=list)  # a sentence for each group
    # For each stretch of the run: its end, the memory in MB, and the time of each activity.
    timeline: list[list[float]] = field(default_factory=list)
    refusal: str = ""  # why the latest request has got no record
    answers: str = ""  # in S3: the latest request that has been served

    @classmethod
    def from_json(cls, text: bytes) -> Status:
        found = dict(json.loads(text))
        return cls(**{each.name: found[each.name] for each in fields(cls) if each.name in found})

    def to_json(self) -> bytes:
        return json.dumps(vars(self)).encode()

    @property
    def split(self) -> dict[str, float]:
        return {name: sum(row[n] for row in self.timeline) for n, name in enumerate(ACTIVITIES, 2)}

    def time_split(self) -> str:
        split = self.split
        total = sum(split.values())
        shares = {name: seconds / (total or 1) for name, seconds in split.items()}
        shown = (n for n in shares if n not in _ONLY_IF_ANY or shares[n] >= 0.005)
        return f"{duration(total)}: " + ", ".join(f"{name} {shares[name]:.0%}" for name in shown)

    def progress(self) -> str:
        """In one line."""
        parts = [f"step {self.step}" if self.step else "no step yet"]
        parts += [f"loss {self.loss:.4g}"] if self.loss is not None else []
        parts += [f"{self.speed:.3g} steps a second"] if self.speed else []
        if self.step_age is not None and not self.has_ended:
            parts.append(f"last step {duration(self.step_age)} ago")
        return ", ".join([*parts, f"memory {size(self.memory)}"])

    def where(self) -> str:
        """To follow "was" or "is"."""
        doing = "" if self.activity in (STEPS, REST) else f" ({self.activity})"
        return f"at {self.line}{doing}" if self.line else f"in no line of yours{doing}"


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.3g} {unit}"
    return f"{seconds:.{int(seconds < 10)}f} s"


def size(count: float) -> str:
    for power, unit in ((5, "PB"), (4, "TB"), (3, "GB"), (2, "MB")):
        if count >= 999.5 * 1000 ** (power - 1):
            return f"{count / 1000**power:.3g} {unit}"
    return f"{count / 1000:.3g} kB"


def name_of(host: str) -> str:
    return PATTERN.replace("*", host)


def file_of(folder: Path, host: str) -> Path:
    return folder / name_of(host)


def write(folder: Path, status: Status) -> None:
    partial = (file := file_of(folder, status.host)).with_name(f".{file.name}")
    partial.write_bytes(status.to_json())
    partial.replace(file)


def read(folder: Path, host: str = "*") -> list[Status]:
    found = []
    for file in sorted(folder.glob(name_of(host)), key=lambda f: (len(f.name), f)):
        with swallowed("read a host's status", OSError, ValueError, TypeError):
            found.append(Status.from_json(file.read_bytes()))
    return found


def request_file(folder: Path, host: str, kind: str) -> Path:
    """The script's process removes it once it has answered."""
    return folder / f".wants-{kind}-{host}"


def fresh(folder: Path, host: str) -> Status | None:
    """The latest one will do if the script cannot answer, as in C code that holds Python's lock."""
    if any(not each.has_ended for each in read(folder, host)):
        request, deadline = request_file(folder, host, STATUS), time.monotonic() + ANSWER_SECONDS
        with swallowed("ask for the status", OSError):
            request.touch()
            while request.exists() and time.monotonic() < deadline:
                time.sleep(0.01)
            request.unlink(missing_ok=True)
    return next(iter(read(folder, host)), None)


def at_stop(folder: Path, host: str) -> str:
    """Where the script is, as it is about to be stopped. Empty if it is not running."""
    status = fresh(folder, host)
    if not status or status.has_ended or not (status.threads or status.step):
        return ""
    step = f", in step {status.step}" * bool(status.step)
    return "\n  ".join([f"Stopping the script. It was {status.where()}{step}.", *status.threads])


def last_seen(folder: Path, host: str = "*") -> str:
    """A sentence on a script that was killed."""
    killed = [each for each in read(folder, host) if not each.has_ended]
    if not (status := max(killed, key=lambda each: each.memory, default=None)):
        return ""
    step = f"in step {status.step}" if status.step else "before any step"
    return f"It was last seen {step}, {status.where()}, with {size(status.memory)} of memory."
