"""What the hook's parts share: the job, the step count, and what each thread is doing."""

from __future__ import annotations

import dataclasses
import functools
import os
import posixpath
import threading
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from .console import say
from .findings import Reported
from .history import History
from .job import Job

if TYPE_CHECKING:
    from ..data.arrays import Given
    from ..rerun.evidence import Evidence
    from ..rerun.rerun import Aside
    from ..sources.counting import Step
    from ..tracing.functions import Call
    from ..tracing.shortcut import Shortcut
    from ..tracing.traces import Trace

TOOL = os.path.abspath(os.path.join(__file__, "..", "..", "..")) + os.sep  # the folder tfsm/

# Other modules read these, and change them only through the functions below.
job = Job(script="", source="")
steps_are_watched = False
guarding = False  # the rules are on. A NaN in training ends them all.
is_for_the_record = False  # the job has asked for nothing else that needs our patches
has_resumed = False  # a replay has come to its recorded steps
step_number = 0  # of the training step that runs now or ran last
findings: list[Reported] = []
history = History()
closing_lines: list[str] = []  # a traceback would push them out of sight


class NanFound(BaseException):
    """Ends the run under --stop-on-nan. A script's `except Exception` must not catch it."""


class ReplayEnded(NanFound):
    def __init__(self, status: int) -> None:
        self.status = status


class _Here(threading.local):
    muted = False  # we are replaying, or the IDE is evaluating: no stops, no step counting
    stopped = False  # the IDE holds this thread, so any change is the user's edit
    eager = False  # every tf.function runs eagerly
    in_step = False
    in_pipeline = False
    call: Call | None = None  # the tf.function call that is under way
    trace: Trace | None = None  # the trace that is being recorded
    evidence: Evidence | None = None  # where eager ops are being recorded
    aside: Aside | None = None  # the eager run that is under way, and will be undone
    shown: Step | None = None  # what `tfsm` shows, if that is not the latest training step
    phase = ""  # Keras's "fit", "evaluate" or "predict"
    given: Given | None = None  # to that call
    batch: Any = None  # that Keras has pulled
    finding: Reported | None = None  # that this thread has stopped for
    taps: bool | None = None  # the graph that is being traced may note its loss and rate
    shortcut: Shortcut | None = None  # to the graph of the step that fit() is taking
    in_xla: bool = False  # that graph is to be compiled
    turn: object = None  # stands for one batch of fit(), or one run of all replicas


here = _Here()


def start(new_job: Job) -> None:
    global job, guarding, is_for_the_record, has_resumed, step_number, findings, history
    job, guarding = new_job, bool(new_job.on_nan or new_job.record) and not new_job.replay
    is_for_the_record = job.only_records and not (job.debugger or job.eager or job.dump)
    has_resumed, step_number, findings, history = False, 0, [], History()


def change_job(**fields: Any) -> None:
    global job
    job = dataclasses.replace(job, **fields)


def resume(from_step: int) -> None:
    """For a replay, whose rules see only the recorded steps."""
    global guarding, has_resumed, history
    guarding, has_resumed, history = True, True, History()
    change_job(from_step=from_step)


def go_on_recording() -> None:
    """After a NaN that has been foretold, and whose step is still to come."""
    global guarding
    if job.record:
        guarding = True
        change_job(on_nan="", all_rules=False)


def stop_recording(why: str) -> None:
    if job.record:
        say(f"{why}. The rest of this run is not recorded, and goes on as it would have.")
        if job.only_records:
            end_guard()
        change_job(record=False)


def watch_steps() -> None:
    global steps_are_watched
    steps_are_watched = True


def count_step(change: int = 1) -> None:
    global step_number
    step_number += change


def end_guard() -> None:
    global guarding
    guarding = False


def is_early() -> bool:
    """Is the next step to run before --from-step?"""
    return step_number + (not here.in_step) < job.from_step


class setting:  # not by @contextmanager, which takes thrice as long at each step
    """Set fields of `here` for the length of a block."""

    def __init__(self, **values: Any) -> None:
        self._values = values

    def __enter__(self) -> None:
        self._earlier = {name: getattr(here, name) for name in self._values}
        here.__dict__.update(self._values)

    def __exit__(self, *_: object) -> None:
        here.__dict__.update(self._earlier)


@functools.cache
def canonical(path: str) -> str:
    """One spelling for a file. Debuggers fold letter case on some systems, so we always do."""
    return os.path.realpath(path).lower()


@functools.cache
def is_ours(filename: str) -> bool:
    return canonical(filename).startswith(os.path.join(canonical(TOOL), ""))


@functools.cache
def is_users(filename: str) -> bool:
    path = canonical(filename)
    folders = tuple(os.path.join(canonical(folder), "") for folder in job.folders)
    library = filename.startswith("<") or "site-packages" in path or is_ours(filename)
    return path.startswith(folders) and not library


def in_project(file: str) -> str:
    path = PurePath(os.path.realpath(file))
    for folder, home in zip(job.folders, job.homes or ["."]):
        if path.is_relative_to(root := os.path.realpath(folder)):
            return posixpath.normpath(f"{home}/{path.relative_to(root).as_posix()}")
    return path.as_posix()


def short(file: str, line: int) -> str:
    """How our messages name a line."""
    return f"{os.path.basename(file)}:{line}"
