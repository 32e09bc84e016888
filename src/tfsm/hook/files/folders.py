"""Make a job's copies, and afterwards keep what the script has written beside its code."""

from __future__ import annotations

import json
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from ..protocol.console import say
from ..protocol.diagnostics import swallowed
from ..protocol.job import WRITTEN, Job
from . import writes
from .copies import Copier
from .links import Links


def copy(job: Job, escapes: str) -> None:
    """`escapes` says what becomes of a write to a link that Python does not make."""
    began, linked = time.monotonic(), {}
    for place, original in job.originals.items():
        if os.path.isdir(original):  # or else it has an overlay
            copier = Copier(original, job.left_out.get(place, ()))
            copier.fill(place)
            if copier.linked:
                linked[place] = copier.linked
    if linked:
        writes.listen(Links(linked).before)
        count, names = sum(linked.values()), ", ".join(map(os.path.basename, linked))
        say(
            f"Too large to copy: {count} file{'s' * (count > 1)} of {names}. Making links took "
            f"{time.monotonic() - began:.1f} s, and each is copied when Python first writes to it. "
            f"{escapes}"
        )


def note_code(job: Job) -> None:
    _notes(job).write_text(json.dumps(dict(_code_files(job))), encoding="utf-8")


def keep_written(job: Job, host: str) -> None:
    """In a container, whose copies go when it does."""
    if job.replay or not _notes(job).exists():
        return
    before = json.loads(_notes(job).read_bytes())
    kept = Path(job.output_dir, WRITTEN, "" if host == "algo-1" else host)
    homes = {job.source: "", **{folder: name for name, folder in job.libraries}}
    for file, details in _code_files(job):
        if before.get(file) != details:
            folder = next(folder for folder in homes if Path(file).is_relative_to(folder))
            target = kept / homes[folder] / os.path.relpath(file, folder)
            with swallowed("keep a file that the script wrote beside its code", OSError):
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file, target)


def _notes(job: Job) -> Path:
    return Path(job.input_dir, ".tfsm-code.json")


def _code_files(job: Job) -> Iterator[tuple[str, list[int]]]:
    for root in (folder for folder in job.folders if folder in job.originals):
        for folder, folders, names in os.walk(root):
            folders[:] = [name for name in folders if name != "__pycache__"]
            for file in (os.path.join(folder, name) for name in names):
                if os.path.isfile(file) and not os.path.islink(file):
                    details = os.stat(file)
                    yield file, [details.st_size, details.st_mtime_ns]


def why_missing(job: Job, error: BaseException) -> str:
    """If the script has failed for want of a file that a job does not get."""
    wanted = []
    if isinstance(error, FileNotFoundError) and isinstance(error.filename, (str, os.PathLike)):
        wanted = [os.path.abspath(error.filename)]
    elif isinstance(error, ModuleNotFoundError) and error.name:
        folders = [os.path.dirname(os.path.join(job.source, job.script)), *job.folders]
        name = error.name.replace(".", os.sep)
        wanted = [os.path.join(folder, name + end) for folder in folders for end in ("", ".py")]
    for place, names in job.left_out.items():
        for path in (Path(each) for each in wanted if Path(each).is_relative_to(place)):
            inner = path.relative_to(place)
            exists = Path(job.originals[place], inner).exists()
            if exists and any(map(inner.is_relative_to, names)):
                return (
                    f"A job does not get {inner.as_posix()}, here or in the cloud: git ignores it, "
                    "or it is a channel or holds credentials. Name an ignored file under `include` "
                    "in tfsm.toml, and read data from $SM_CHANNEL_*."
                )
    return ""
