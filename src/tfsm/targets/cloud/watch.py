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
ENDED = ("Completed", "Failed", "Stopped", "Deleting")
QUIET_POLLS = 3  # the last lines reach CloudWatch after the job's end
SETTLED_SECONDS = 300  # after which no more of them come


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

    def read(job: Any) -> bool:
        """All that has come. Say whether anything has."""
        has_news = False
        for stream in streams(logs, name):
            several = job["ResourceConfig"].get("InstanceCount") != 1
            label = f"[{host_of(stream)}] " if several else ""
            host, position = hosts.setdefault(stream, Stream(label, style)), None
            while host.position != position:  # a page in the middle can be empty
                position = host.position
                page = logs.get_log_events(
                    logGroupName=LOG_GROUP, logStreamName=stream, startFromHead=True, **position
                )
                host.position = {"nextToken": page["nextForwardToken"]}
                for event in page["events"]:
                    has_news = True
                    transcript.write(host.shown(event["message"]))
        return has_news

    phase = ""
    while True:
        job = sagemaker.describe_training_job(TrainingJobName=name)
        if job.get("SecondaryStatus", phase) != phase:
            say(f"{(phase := job['SecondaryStatus'])}.")
        read(job)
        if job["TrainingJobStatus"] in ENDED:
            break
        time.sleep(POLL_SECONDS)
    end, quiet = job.get("TrainingEndTime"), 0
    is_settled = end and time.time() - end.timestamp() > SETTLED_SECONDS
    while quiet < QUIET_POLLS and not is_settled:
        time.sleep(POLL_SECONDS)
        quiet = 0 if read(job) else quiet + 1
    return job


def host_of(stream: str) -> str:
    return stream.partition("/")[2].rpartition("-")[0]


def streams(logs: Any, name: str) -> list[str]:
    pages = logs.get_paginator("describe_log_streams").paginate(
        logGroupName=LOG_GROUP, logStreamNamePrefix=f"{name}/"
    )
    try:
        return [stream["logStreamName"] for page in pages for stream in page["logStreams"]]
    except logs.exceptions.ResourceNotFoundException:  # the account's first job
        return []
