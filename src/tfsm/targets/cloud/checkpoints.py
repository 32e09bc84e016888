"""Where a job's checkpoints go. SageMaker copies that folder in, and mirrors each deletion."""

from typing import Any

from tfsm.common import aws, aws_errors
from tfsm.common.errors import UsageError
from tfsm.hook.protocol.console import say
from tfsm.hook.protocol.diagnostics import swallowed
from tfsm.project import job_names, records
from tfsm.project.schema import Settings
from tfsm.project.settings import is_in_file
from tfsm.targets.cloud import account, fields, results
from tfsm.targets.cloud.watch import ENDED


def address(
    settings: Settings, bucket: account.Bucket, job_folder: str, resume: str, s3: Any
) -> str:
    if given := fields.at(settings.sagemaker, "CheckpointConfig.S3Uri"):
        if resume:
            raise UsageError(
                f"--resume would write over the checkpoints in {given}. Drop it, or remove "
                "CheckpointConfig.S3Uri from [sagemaker]."
            )
        return str(given)
    # As in the first release, which knew neither job_prefix nor the SDK's prefix.
    root = account.Bucket(bucket.name, account.name_and_prefix(settings.bucket)[1])
    shared = root.address(job_names.plain(settings.project.name), "checkpoints")
    if settings.cloud_checkpoints == "shared" and not resume:
        say(
            f"All jobs share the checkpoints in {shared}, so one may resume or delete another's: "
            'cloud_checkpoints = "own" in tfsm.toml gives each its own.'
        )
        return shared
    if not (resume or is_in_file(settings.project, "cloud_checkpoints")):
        with swallowed("look for shared checkpoints", *aws_errors.ANY):
            if next(aws.files(s3, f"{shared}/"), None):
                say(
                    f"This job starts with no checkpoints. Earlier jobs left some, and --resume "
                    f'{shared} starts from a copy. cloud_checkpoints = "own" ends this reminder.'
                )
    return f"{job_folder}/checkpoints"


def of_job(name: str, settings: Settings, s3: Any) -> dict[str, str]:
    """Each file's address. The new job gets a copy, so that it cannot harm them.

    A folder in S3 can stand for the job.
    """
    folder, what = name, name
    if not name.startswith("s3://"):
        described = results.describe(records.job_named(name, settings.project, settings.region))
        folder, what = fields.at(described, "CheckpointConfig.S3Uri", ""), f"the job {name}"
        if described["TrainingJobStatus"] not in ENDED:
            say(f"The job {name} is still running, so its latest checkpoint may be incomplete.")
    start = f"{folder.rstrip('/')}/"
    if not (
        files := {inner: start + inner for _, inner in (aws.files(s3, start) if folder else ())}
    ):
        raise UsageError(
            f"--resume: {what} has no checkpoints. A script saves them in "
            "$TFSM_CHECKPOINT_DIR. Name another job, or drop --resume."
        )
    return files
