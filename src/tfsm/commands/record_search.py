"""Find the record that `--replay` names. A job that is still running is asked for one."""

import re
import time
from pathlib import Path

from tfsm.commands import status
from tfsm.common.errors import TfsmError, UsageError
from tfsm.hook.protocol import record, timeouts
from tfsm.hook.protocol.console import say, say_once
from tfsm.hook.protocol.record import Record
from tfsm.project import records
from tfsm.project.records import CloudJob
from tfsm.project.running import Running
from tfsm.project.schema import Settings

ASKED_JOBS = 5  # for `last`
POLL_SECONDS = 1


def find(text: str, settings: Settings) -> Record:
    if text.lower() == "last":
        return _last(settings)
    if (path := Path(text).expanduser().absolute()).is_file():
        return records.load(path)
    name, step = text, None
    if chosen := re.fullmatch(r"(?i)(.+)@now", text):
        running = status.find(chosen[1], settings.project, settings.region)
        if not running.is_running:
            raise UsageError(
                f"{running.name} {running.state}, so it has no current step. Drop @now."
            )
        return _next_step(running)
    if chosen := re.fullmatch(r"(.+)@([0-9]{1,18})", text):
        name, step = chosen[1], int(chosen[2])
    project = settings.project
    if folder := path if path.is_dir() else records.run_folder(project, name):
        job = records.job_of(folder) or folder
    elif status.may_name_a_job(name):
        job = records.job_named(name, project, settings.region)
    else:
        raise UsageError(
            f"There is no record, run or job {text}. `--replay last` takes the latest."
        )
    # What has been fetched of a job opens with no network.
    is_fetched = isinstance(job, CloudJob) and (
        job.folder(project).exists() or (folder and records.files_in(folder))
    )
    if not is_fetched and (running := status.opened(job, project)).is_running:
        found = _of_running(running, step)
    else:
        folder = job if isinstance(job, Path) else _fetch(job, project)
        found = records.latest_of(records.files_in(folder), step)
    if found:
        return found
    raise UsageError(
        f"{name} has no record{f' of step {step}' if step else ''}. With record = true in "
        "tfsm.toml, a run saves one at a NaN, a divergence or an error in a training step."
    )


def _of_running(job: Running, step: int | None) -> Record | None:
    names = job.records()
    if step:
        return records.latest_of(job.fetch(n) for n in names if n.endswith(f"-step-{step}.npz"))
    failures = (job.fetch(name) for name in names if not record.is_requested(name))
    return records.latest_of(failures) or _next_step(job)


def _next_step(job: Running) -> Record:
    earlier, seconds = job.records(), timeouts.seconds("record")
    deadline, is_asked = time.monotonic() + seconds, False
    while time.monotonic() < deadline:
        hosts = job.statuses(is_fresh=False)
        if not hosts:
            say_once(f"{job.name} {job.state}, and has told no status yet. Waiting for one.")
        elif not is_asked:
            is_asked = True
            job.ask_for_record()
            say(f"{job.name} is running. Asking it to record its next step; it then trains on.")
        elif refusal := next(filter(None, (host.refusal for host in hosts)), ""):
            raise TfsmError(f"Its step could not be recorded: {refusal}.")
        time.sleep(POLL_SECONDS)
        has_ended = job.has_ended()
        if new := sorted(filter(record.is_requested, {*job.records()} - {*earlier})):
            found = records.load(job.fetch(new[0]))
            say(f"To open this step again: --replay {job.name}@{found.step}")
            return found
        if has_ended:
            raise TfsmError(
                f"{job.name} has ended. `--replay {job.name}` opens any record that it left."
            )
    late = f"No step came within {seconds:g} s ({timeouts.PREFIX}RECORD)."
    raise TfsmError(f"{late}\n{status.described(job)}")


def _last(settings: Settings) -> Record:
    """Also that of a job which has ended since anyone looked."""
    project = settings.project
    moment, folder = records.newest_folder(project) or (0, None)
    waiting = [
        job for job in records.jobs(project)[:ASKED_JOBS] if not job.folder(project).exists()
    ]
    if waiting:
        from tfsm.targets.cloud import results

        try:
            ends = {job: end for job in waiting if (end := results.ended_at(job) or 0) > moment}
            fetched = (_fetch(job, project) for job in sorted(ends, key=ends.__getitem__)[::-1])
            folder = next(filter(records.failures_in, fetched), folder)
        except TfsmError as error:
            if not folder:
                raise
            say(f"{error} So this is the latest record on this machine.")
    if found := folder and records.latest_of(records.files_in(folder)):
        return found
    when = "a NaN, a divergence or an error in a step"
    hint = "" if settings.record else " Set record = true in tfsm.toml."
    raise UsageError(f"There is no record yet. A run saves one at {when}.{hint}")


def _fetch(job: CloudJob, project: Path) -> Path:
    from tfsm.targets.cloud import results

    return results.fetch(job, project)
