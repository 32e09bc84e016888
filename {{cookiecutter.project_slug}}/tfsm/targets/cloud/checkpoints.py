"""Where a job's checkpoints go. SageMaker copies that folder in, and mirrors each deletion."""

from typing import Any

from tfsm.common import aws
from tfsm.common.errors import UsageError
from tfsm.hook.protocol.console import say
from tfsm.project import job_names, records
from tfsm.project.schema import Settings
from tfsm.targets.cloud import account, fields, results
from tfsm.targets.cloud.watch import ENDED


def address(settings: Settings, bucket: account.Bucket, job_folder: str, resume: str) -> str:
    if given := fields.at(settings.sagemaker, "CheckpointConfig.S3Uri"):
        if resume:
            raise UsageError(
                f"--resume would write over the checkpoints in {given}. Drop it, or remove "
                "CheckpointConfig.S3Uri from [sagemaker]."
            )
        return str(given)
    if settings.cloud_checkpoints == "own" or resume:
        return f"{job_folder}/checkpoints"
    # As in the first release, which knew neither job_prefix nor the SDK's prefix.
    root = account.Bucket(bucket.name, account.name_and_prefix(settings.bucket)[1])
    shared = root.address(job_names.plain(settings.project.name), "checkpoints")
    say(
        f"All jobs share the checkpoints in {shared}, so one may resume or delete another's: "
        'cloud_checkpoints = "own" in tfsm.toml gives each its own.'
    )
    return shared


def of_job(name: str, settings: Settings, s3: Any) -> dict[str, str]:
    """Each file's address. The new job gets a copy, so that it cannot harm them."""
    described = results.describe(records.job_named(name, settings.project, settings.region))
    folder = fields.at(described, "CheckpointConfig.S3Uri", "")
    found = aws.files(s3, folder) if folder else ()
    if not (files := {inner: f"{folder.rstrip('/')}/{inner}" for _, inner in found}):
        raise UsageError(
            f"--resume: the job {name} has no checkpoints. A script saves them in "
            "$TFSM_CHECKPOINT_DIR. Name another job, or drop --resume."
        )
    if described["TrainingJobStatus"] not in ENDED:
        say(f"The job {name} is still running, so its latest checkpoint may be incomplete.")
    return files
