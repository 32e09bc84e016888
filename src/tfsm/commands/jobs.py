"""List the project's cloud jobs, and follow, stop or fetch one. It needs no note of them here."""

import hashlib
import os
import re
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

from tfsm.common import aws
from tfsm.common.errors import TfsmError
from tfsm.hook.protocol.console import say
from tfsm.hook.protocol.diagnostics import swallowed
from tfsm.hook.protocol.options import Options
from tfsm.project import job_names, outputs, records, runs
from tfsm.project import settings as settings_file
from tfsm.project.records import CloudJob
from tfsm.project.schema import Settings
from tfsm.targets.cloud import account, artifacts, results, watch
from tfsm.targets.cloud.log_lines import Style

REASON_LENGTH = 200


def run(project: Path, action: str | None, name: str, verbose: bool) -> int:
    settings = settings_file.load(project, require_data=False)
    with aws.explained("list the jobs" if not action else f"reach the job {name}"):
        session = account.checked_session(records.job_named(name, project, settings.region).region)
        if not action:
            _list(settings, session)
            return 0
    job = CloudJob(name, session.region_name)
    described = results.describe(job)
    has_ended = described["TrainingJobStatus"] in watch.ENDED
    if action == "stop":
        _stop(described, session)
        return 0
    if action == "fetch" and not has_ended:
        raise TfsmError(
            f"SageMaker uploads the results when the job ends. {watch.still_running(**vars(job))}"
        )
    output = _output(job, described, project)
    if action == "logs":
        described = _follow(job, session, output, Style.of(settings, verbose))
        if has_ended:  # its model may be large, and only the log was asked for
            say(artifacts.ending(described, None))
            return 0
    artifacts.fetch(described, job.region, output)
    results.report_findings(output, Options("submit"))
    say(artifacts.ending(described, output))
    return 0


def _list(settings: Settings, session: Any) -> None:
    """The latest last. A page may be empty, as AWS filters after it has cut the pages."""
    sagemaker = session.client("sagemaker")
    found: dict[str, Any] = {}
    for start, pattern in job_names.patterns(settings).items():
        for page in sagemaker.get_paginator("list_training_jobs").paginate(NameContains=start):
            listed = {job["TrainingJobName"]: job for job in page["TrainingJobSummaries"]}
            found |= {name: job for name, job in listed.items() if pattern.fullmatch(name)}
    if not found:
        say(f"There is no job of {job_names.prefix(settings)} in {session.region_name}.")
        return
    width = max(map(len, found))
    print(f"{'JOB':{width}}  {'STATE':10}  {'CREATED':16}  {'TOOK':>8}  REASON")
    for name, job in sorted(found.items(), key=lambda pair: pair[1]["CreationTime"]):
        if job["TrainingJobStatus"] not in ("Completed", "Deleting"):
            job = sagemaker.describe_training_job(TrainingJobName=name)
        state, created = job["TrainingJobStatus"], job["CreationTime"]
        end = state in watch.ENDED and job.get("TrainingEndTime") or datetime.now(timezone.utc)
        took = str(timedelta(seconds=max(0, round((end - created).total_seconds()))))
        why = " ".join(artifacts.reason(job).split())[:REASON_LENGTH]
        moment = f"{created.astimezone():%Y-%m-%d %H:%M}"
        print(f"{name:{width}}  {state:10}  {moment}  {took:>8}  {why}".rstrip())


def _stop(described: Any, session: Any) -> None:
    name, state = described["TrainingJobName"], described["TrainingJobStatus"]
    if state != "InProgress":
        say(f"The job {name} is already {state}.")
        return
    with aws.explained(f"stop the job {name}"):
        session.client("sagemaker").stop_training_job(TrainingJobName=name)
    say(
        f"Stopping the job {name}. Its script gets SIGTERM, and 120 s to save. To follow it and "
        f"fetch its results:\n  tfsm jobs logs {name}"
    )


def _output(job: CloudJob, described: Any, project: Path) -> Path:
    """The folder that its submit had, or would have had."""
    if own := re.search(f"{outputs.NAME.pattern}$", job.name):
        name = own[0]
    else:
        moment = runs.stamp(described["CreationTime"].timestamp())
        name = f"{moment}-{hashlib.sha256(job.name.encode()).hexdigest()[:6]}"
    output = records.output_of(job, project) or project / "output" / name
    (output / "model").mkdir(parents=True, exist_ok=True)
    (output / runs.LOG).touch()
    job.note_in(output)
    return output


def _follow(job: CloudJob, session: Any, output: Path, style: Style) -> Any:
    """From the first line. AWS may have dropped the log, so only a longer one replaces ours."""
    fresh, kept = output / f".log-{os.getpid()}", output / runs.LOG
    try:
        return watch.to_end(session, job.name, fresh, style)
    finally:
        with swallowed("keep the job's log", OSError):
            if fresh.stat().st_size > kept.stat().st_size:
                fresh.replace(kept)
            fresh.unlink(missing_ok=True)
