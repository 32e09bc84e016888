"""Find the record that `--replay` names. A job that is still running is asked for one."""

import re
import time
from pathlib import Path

from tfsm.commands import status
from tfsm.common.errors import TfsmError, UsageError
from tfsm.hook.protocol import record, timeouts
from tfsm.hook.protocol.console import say
from tfsm.hook.protocol.record import Record
from tfsm.project import job_names, outputs, records
from tfsm.project.records import CloudJob
from tfsm.project.running import LocalRun, Running
from tfsm.project.schema import Settings

ASKED_JOBS = 5  # for `last`
POLL_SECONDS = 1


def find(text: str, settings: Settings) -> Record:
    if text.lower() == "last":
        return _last(settings)
    path, project = Path(text).expanduser().absolute(), settings.project
    if path.is_file():
        return records.load(path)
    name, step, is_now = text, None, False
    if chosen := re.fullmatch(r"(?i)(.+)@(?:([0-9]{1,18})|now)", text):
        name, step, is_now = chosen[1], int(chosen[2]) if chosen[2] else None, not chosen[2]
    folder = path if path.is_dir() else records.run_folder(project, name)
    job = records.job_of(folder) if folder else None
    if not (folder or (is_now and name.lower() == "last")):
        if outputs.NAME.fullmatch(name) or not job_names.NAME.fullmatch(name):
            raise UsageError(
                f"There is no record, run or job {text}. `--replay last` takes the latest."
            )
        job = records.job_named(name, project, settings.region)
    is_here = job and (
        records.files_in(folder or job.folder(project)) or job.folder(project).exists()
    )
    if is_now or not is_here:  # what has been fetched opens with no network
        running = (
            LocalRun(folder, project)
            if folder and not job
            else status.find(job.name if job else name, project, settings.region)
        )
        if running.is_running:
            return _of_running(running, step, is_now)
        if is_now:
            raise UsageError(
                f"{running.name} {running.state}, so it has no current step. Drop @now."
            )
    folder = _fetch(job, project) if job else folder
    if found := folder and records.latest_of(records.files_in(folder), step):
        return found
    raise _no_record(name, step)


def _no_record(name: str, step: int | None) -> UsageError:
    return UsageError(
        f"{name} has no record{f' of step {step}' if step else ''}. With record = true in "
        "tfsm.toml, a run saves one at a NaN, a divergence or an error in a training step."
    )


def _of_running(job: Running, step: int | None, is_now: bool) -> Record:
    names = job.records()
    wanted = [
        n
        for n in names
        if (n.endswith(f"-step-{step}.npz") if step else not record.is_requested(n))
    ]
    if not is_now and (found := records.latest_of(map(job.fetch, wanted))):
        return found
    if step:
        raise _no_record(job.name, step)
    deadline, is_asked = time.monotonic() + (seconds := timeouts.seconds("record")), False
    why = f"No step came within {seconds:g} s ({timeouts.PREFIX}RECORD)"
    while time.monotonic() < deadline:
        hosts = job.statuses(is_fresh=False)
        if is_asked and (refusal := next(filter(None, (host.refusal for host in hosts)), "")):
            why = f"Its step could not be recorded: {refusal}"
            break
        if hosts and not is_asked:
            is_asked = True
            job.ask_for_record()
            say(f"{job.name} is running. Asking it to record its next step; it then trains on.")
        time.sleep(POLL_SECONDS)
        if new := sorted(filter(record.is_requested, {*job.records()} - {*names})):
            found = records.load(job.fetch(new[0]))
            say(f"To open this step again: --replay {job.name}@{found.step}")
            return found
        if job.has_ended():
            raise TfsmError(f"{job.name} has ended before it took another step.")
    raise TfsmError(f"{why}.\n{status.described(job)}")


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
