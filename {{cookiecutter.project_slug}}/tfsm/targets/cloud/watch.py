"""Follow a managed job: stream its logs, then fetch its model."""

import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from tfsm.common import archives, aws, downloads, interrupts
from tfsm.common.errors import TfsmError
from tfsm.hook.shared.console import say
from tfsm.project import runs
from tfsm.targets import outcome
from tfsm.targets.transcript import Transcript

LOG_GROUP = "/aws/sagemaker/TrainingJobs"
POLL_SECONDS = 3
ENDED = ("Completed", "Failed", "Stopped")
AtEnd = Callable[[str], None]  # gets the status


def still_running(name: str, region: str, verb: str = "is still") -> str:
    return (
        f"The job {name} {verb} running, and AWS charges for it. To stop it:\n"
        f"  aws sagemaker stop-training-job --region {region} --training-job-name {name}"
    )


def follow(session: Any, name: str, output: Path, at_end: AtEnd = lambda _: None) -> int:
    try:
        say(f"Started the job {name}.")
        with aws.explained("follow the job"), closing(Transcript(output / runs.LOG)) as transcript:
            job = _stream_logs(session, name, transcript)
    except KeyboardInterrupt:
        raise interrupts.Explained(still_running(name, session.region_name)) from None
    except TfsmError as error:
        raise TfsmError(f"{error}\n{still_running(name, session.region_name, 'may be')}") from None
    at_end(job["TrainingJobStatus"])
    if job["TrainingJobStatus"] != "Completed":
        reason = job.get("FailureReason") or job.get("SecondaryStatus")
        command = f"tfsm debug --replay {name}"
        hint = f"\nTo open its record: {command}" * (command.encode() in transcript.tail)
        raise TfsmError(f"The job {name} ended as {job['TrainingJobStatus']}: {reason}{hint}")
    address = job["ModelArtifacts"]["S3ModelArtifacts"]
    try:
        _fetch_model(session, address, output)
    except KeyboardInterrupt:
        raise interrupts.Explained(f"The job has ended. Its model is at {address}") from None
    return outcome.report(0, output)


def _stream_logs(session: Any, name: str, transcript: Transcript) -> Any:
    sagemaker, logs = session.client("sagemaker"), session.client("logs")
    positions: dict[str, dict[str, str]] = {}  # of each host's stream
    phase, has_ended = "", False
    while True:
        job = sagemaker.describe_training_job(TrainingJobName=name)
        if job.get("SecondaryStatus", phase) != phase:
            say(f"{(phase := job['SecondaryStatus'])}.")
        for stream in _streams(logs, name):
            several = job["ResourceConfig"]["InstanceCount"] > 1
            label = f"[{stream.partition('/')[2].rpartition('-')[0]}] " if several else ""
            while True:
                position = positions.get(stream, {})
                page = logs.get_log_events(
                    logGroupName=LOG_GROUP, logStreamName=stream, startFromHead=True, **position
                )
                positions[stream] = {"nextToken": page["nextForwardToken"]}
                for event in page["events"]:
                    transcript.write(f"{label}{event['message']}\n".encode())
                if not page["events"] or positions[stream] == position:
                    break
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


def _fetch_model(session: Any, address: str, output: Path) -> None:
    archive = output / "model.tar.gz"
    if not downloads.fetch(address, session.region_name, archive):
        say("The job saved no model.")
        return
    try:
        refused = archives.unpack_tar(archive, output / "model")
    except archives.DAMAGED as error:
        raise TfsmError(f"Cannot unpack {archive}: {error}. Fetch {address} again.") from None
    if refused:
        say(
            f"Not unpacked, as each leads outside the model or is no file: {', '.join(refused)}. "
            f"The whole model is in {archive}"
        )
    else:
        archive.unlink()
