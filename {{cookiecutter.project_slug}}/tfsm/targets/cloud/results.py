"""Fetch our files from what a job has written to /opt/ml/output/data."""

import shutil
from pathlib import Path
from typing import Any

from tfsm.common import archives, aws, cache, downloads
from tfsm.common.errors import TfsmError, UsageError
from tfsm.hook.shared import findings, record
from tfsm.hook.shared.console import say
from tfsm.hook.shared.options import Options
from tfsm.project.records import CloudJob
from tfsm.project.runs import Run
from tfsm.report import notes
from tfsm.targets.cloud.watch import ENDED, still_running

NOTES = f"{findings.NOTES}*.json"


def describe(job: CloudJob) -> Any:
    with aws.explained(f"ask for the job {job.name}"):
        sagemaker = aws.session(job.region).client("sagemaker")
        try:
            return sagemaker.describe_training_job(TrainingJobName=job.name)
        except sagemaker.exceptions.ClientError as error:
            if error.response["Error"]["Code"] not in ("ValidationException", "ResourceNotFound"):
                raise
    raise UsageError(
        f"There is no file or run {job.name} here, and no such job in "
        f"{sagemaker.meta.region_name}. Check the name, and region in tfsm.toml."
    )


def ended_at(job: CloudJob) -> float | None:
    described = describe(job)
    moment = described.get("TrainingEndTime") or described["CreationTime"]
    return moment.timestamp() if described["TrainingJobStatus"] in ENDED else None


def fetch(job: CloudJob, project: Path) -> Path:
    """Give the folder with them. Later calls reuse it."""

    def download(target: Path) -> None:
        described = describe(job)
        if described["TrainingJobStatus"] not in ENDED:
            raise TfsmError(
                "SageMaker uploads a record only when its job ends. "
                + still_running(job.name, aws.session(job.region).region_name)
            )
        root = described["OutputDataConfig"]["S3OutputPath"].rstrip("/")
        address, archive = f"{root}/{job.name}/output/output.tar.gz", target / "output.tar.gz"
        if not downloads.fetch(address, job.region, archive):
            return
        try:
            archives.pick_from_tar(archive, target, [record.PATTERN, NOTES])
        except archives.DAMAGED as error:
            raise TfsmError(f"Cannot unpack {address}: {error}. Try again.") from None
        archive.unlink()

    return cache.once(job.folder(project), download)


def fetch_findings(job: CloudJob, run: Run, options: Options, status: str) -> None:
    """Under --check, a job that has any fails."""
    if not options.check:
        return
    notes.write_list(run.output, [])
    try:
        files = fetch(job, run.project).glob(NOTES) if status == "Failed" else ()
    except TfsmError as error:  # the job's own reason follows
        say(str(error))
        return
    with notes.followed(run.output, options):
        for file in files:
            shutil.copy(file, run.output)
