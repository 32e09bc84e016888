"""`tfsm status`: what a job is doing now, or what it did last."""

import time
from pathlib import Path

from tfsm.common.errors import UsageError
from tfsm.hook.protocol.status import Status, duration, size
from tfsm.project import job_names, outputs, records, runs
from tfsm.project import settings as settings_file
from tfsm.project.records import CloudJob
from tfsm.project.running import LocalRun, Running

STALE_SECONDS = 15
FULL_HOSTS = 2  # any further ones get a line each


def run(project: Path, name: str) -> int:
    print(described(find(name, project)))
    return 0


def find(name: str, project: Path, region: str | None = None) -> Running:
    is_latest = name.lower() in ("", "last")
    folder = _latest(project) if is_latest else records.run_folder(project, name)
    if not folder and Path(name).is_dir():
        folder = Path(name).absolute()
    if folder:
        return opened(records.job_of(folder) or folder, project)
    if not may_name_a_job(name):
        raise UsageError(f"There is no run or job {name}. With no name, it takes the latest.")
    if region is None:
        region = settings_file.load(project, require_data=False).region
    return opened(records.job_named(name, project, region), project)


def may_name_a_job(name: str) -> bool:
    return bool(job_names.NAME.fullmatch(name)) and not outputs.NAME.fullmatch(name)


def opened(job: CloudJob | Path, project: Path) -> Running:
    """A folder is that of a local run."""
    if isinstance(job, Path):
        return LocalRun(job, project)
    from tfsm.targets.cloud.live import LiveJob

    return LiveJob(job, project)


def described(job: Running) -> str:
    lines, hosts = [f"{job.name} {job.state}."], job.statuses(is_fresh=True)
    hosts.sort(key=lambda host: host.step if host.is_stalled else float("inf"))  # who holds it up
    for host in hosts[:FULL_HOSTS]:
        lines += _of_host(host, job.is_running)
    lines += [f"{h.host}: {h.progress()}, {h.where()}" for h in hosts[FULL_HOSTS:]]
    if not hosts:
        lines.append(
            "It has told no status. Its script may not have started, `monitor` may be off, or a "
            "cloud job may have no way to S3."
        )
    if not hosts or (job.is_running and all(map(_is_stale, hosts))):
        logged = job.last_lines()
        lines += ["Its log has:", *(f"  {line}" for line in logged)] * bool(logged)
    return "\n".join(lines)


def _of_host(host: Status, is_running: bool) -> list[str]:
    is_now = is_running and not host.has_ended
    lines = [f"Time, {host.time_split()}"] * bool(host.timeline)
    if is_now:
        state = "Held by the IDE" if host.is_held else "Stalled" if host.is_stalled else "Now"
        lines += [f"Memory can grow by {size(host.room)}", f"{state} {host.where()}", *host.threads]
    elif host.line:
        lines.append(f"Last seen {host.where()}")
    if is_now and _is_stale(host):
        lines.append(
            f"This was {duration(time.time() - host.time)} ago: it has not answered since."
        )
    return [f"{host.host}: {host.progress()}", *(f"  {line}" for line in lines)]


def _is_stale(host: Status) -> bool:
    return not host.has_ended and time.time() - host.time > STALE_SECONDS


def _latest(project: Path) -> Path:
    """One that is running here comes first."""
    started = (run.output for run in runs.recorded(project) if (run.output / runs.LOG).exists())
    running = [folder for folder in started if LocalRun(folder, project).is_running]
    if not (
        folder := max(running or outputs.finished(project), default=None, key=lambda f: f.name)
    ):
        raise UsageError("There is no run yet. Start one, or name a job: `tfsm jobs` lists them.")
    return folder
