"""Find the records that are on this machine, and the jobs that may have more."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from tfsm.common import STATE
from tfsm.common.errors import UsageError
from tfsm.hook.protocol import record
from tfsm.hook.protocol.diagnostics import swallowed
from tfsm.hook.protocol.record import Record

JOB_NOTE = "job.json"  # in a cloud job's folder in output/


@dataclass(frozen=True)
class CloudJob:
    name: str
    region: str

    def note_in(self, output: Path) -> None:
        (output / JOB_NOTE).write_text(json.dumps(vars(self)), encoding="utf-8")

    def folder(self, project: Path) -> Path:
        """For what has been fetched of its output."""
        return project / STATE / "s3" / f"job-{self.name}"


def load(file: Path) -> Record:
    try:
        return Record(file, record.read(file))
    except record.Unreadable as why:
        raise UsageError(f"{file} {why}") from None


def files_in(folder: Path) -> list[Path]:
    return [*folder.glob(record.PATTERN), *(folder / record.FOLDER).glob(record.PATTERN)]


def failures_in(folder: Path) -> list[Path]:
    return [file for file in files_in(folder) if not record.is_requested(file.name)]


def latest_of(files: Iterable[Path], step: int | None = None) -> Record | None:
    """Of one run, and a failure's first. Of hosts that failed together, the one where it began."""

    def rank(found: Record) -> tuple[bool, int, bool, float]:
        return (
            not record.is_requested(found.file.name),
            found.manifest["takes"][-1]["step"],
            found.manifest["is_origin"],
            found.manifest["time"],
        )

    fitting = (found for found in map(load, files) if step in (None, found.step))
    return max(fitting, key=rank, default=None)


def newest_folder(project: Path) -> tuple[float, Path] | None:
    """With the latest failure of all, and that one's time."""
    folders = [*project.glob("output/*"), *project.glob(f"{STATE}/s3/job-*")]
    dated = ((file.stat().st_mtime, folder) for folder in folders for file in failures_in(folder))
    return max(dated, default=None)


def run_folder(project: Path, name: str) -> Path | None:
    """A run in a spare container gets its date only when it ends, but keeps its id."""
    pattern = f"*-{name[-6:]}" if re.fullmatch("spare-[0-9a-f]{6}", name) else name
    found = (project / "output").glob(pattern) if re.fullmatch(r"[\w-]+", name) else ()
    return next((folder for folder in found if folder.is_dir()), None)


def job_of(output: Path) -> CloudJob | None:
    if (output / JOB_NOTE).is_file():
        with swallowed("read a run's note of its job", OSError, ValueError, TypeError):
            return CloudJob(**json.loads((output / JOB_NOTE).read_bytes()))
    return None


def output_of(job: CloudJob, project: Path) -> Path | None:
    noted = ((folder, job_of(folder)) for folder in sorted(project.glob("output/*")))
    return next((folder for folder, found in noted if found and found.name == job.name), None)


def job_named(name: str, project: Path, region: str) -> CloudJob:
    """`region` is for one of which there is no note here."""
    return next((job for job in jobs(project) if job.name == name), CloudJob(name, region))


def jobs(project: Path) -> list[CloudJob]:
    """That were submitted or fetched from here, the latest first."""
    return list(filter(None, map(job_of, sorted(project.glob("output/*"), reverse=True))))
