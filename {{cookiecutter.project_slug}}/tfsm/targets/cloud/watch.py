"""Follow a managed job: stream its logs, then fetch its model."""

import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from tfsm.common import aws, interrupts
from tfsm.common.errors import TfsmError
from tfsm.hook.protocol.console import say
from tfsm.project import runs
from tfsm.targets import outcome
from tfsm.targets.cloud import artifacts
from tfsm.targets.cloud.log_lines import Stream, Style
from tfsm.targets.transcript import Transcript

LOG_GROUP = "/aws/sagemaker/TrainingJobs"
POLL_SECONDS = 3
ENDED = ("Completed", "Failed", "Stopped")


def still_running(name: str, region: str, verb: str = "is still") -> str:
    return (
        f"The job {name} {verb} running, and AWS charges for it. To stop it:\n"
        f"  tfsm jobs stop {name}, or\n"
        f"  aws sagemaker stop-training-job --region {region} --training-job-name {name}"
        f"\nTo follow it again:\n  tfsm jobs logs {name}"
    )


def follow(session: Any, name: str, output: Path, at_end: Callable[[], None], style: Style) -> int:
    job = to_end(session, name, output / runs.LOG, style)
    artifacts.fetch(job, session.region_name, output)
    at_end()
    if job["TrainingJobStatus"] != "Completed":
        raise TfsmError(artifacts.ending(job, output))
    return outcome.report(0, output)


def to_end(session: Any, name: str, log: Path, style: Style) -> Any:
    try:
        with aws.explained("follow the job"), closing(Transcript(log)) as transcript:
            job = _stream_logs(session, name, transcript, style)
    except KeyboardInterrupt:
        raise interrupts.Explained(still_running(name, session.region_name)) from None
    except TfsmError as error:
        raise TfsmError(f"{error}\n{still_running(name, session.region_name, 'may be')}") from None
    return job


def _stream_logs(session: Any, name: str, transcript: Transcript, style: Style) -> Any:
    sagemaker, logs = session.client("sagemaker"), session.client("logs")
    hosts: dict[str, Stream] = {}
    phase, has_ended = "", False
    while True:
        job = sagemaker.describe_training_job(TrainingJobName=name)
        if job.get("SecondaryStatus", phase) != phase:
            say(f"{(phase := job['SecondaryStatus'])}.")
        for stream in _streams(logs, name):
            several = job["ResourceConfig"].get("InstanceCount") != 1
            label = f"[{stream.partition('/')[2].rpartition('-')[0]}] " if several else ""
            host, position = hosts.setdefault(stream, Stream(label, style)), None
            while host.position != position:  # a page in the middle can be empty
                position = host.position
                page = logs.get_log_events(
                    logGroupName=LOG_GROUP, logStreamName=stream, startFromHead=True, **position
                )
                host.position = {"nextToken": page["nextForwardToken"]}
                for event in page["events"]:
                    transcript.write(host.shown(event["message"]))
        if has_ended:
            return job
        has_ended = job["TrainingJobStatus"] in ENDED  # once more, as the last lines come late
        time.sleep(POLL_SECONDS)


def _streams(logs: Any, name: str) -> list[str]:
    pages = logs.get_paginator("describe_log_streams").paginate(
        logGroupName=LOG_GROUP, logStreamNamePrefix=f"{name}/"
    )
    try:
        return [stream["logStreamName"] for page in pages for stream in page["logStreams"]]
    except logs.exceptions.ResourceNotFoundException:  # the account's first job
        return []
