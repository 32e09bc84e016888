"""Find a job, and our files in what it has written to /opt/ml/output/data."""

from pathlib import Path
from typing import Any

from tfsm.common import archives, aws, aws_errors, cache, downloads
from tfsm.common.errors import TfsmError, UsageError
from tfsm.hook.protocol import record, status
from tfsm.hook.protocol.options import Options
from tfsm.project import job_names, records
from tfsm.project.records import CloudJob
from tfsm.report import entries
from tfsm.targets.cloud import artifacts
from tfsm.targets.cloud.watch import ENDED, still_running


def describe(job: CloudJob) -> Any:
    if not job_names.NAME.fullmatch(job.name):
        raise UsageError(f"{job.name!r} is no name of a job. `tfsm jobs` lists them.")
    with aws.explained(f"ask for the job {job.name}"):
        sagemaker = aws.session(job.region).client("sagemaker")
        try:
            return sagemaker.describe_training_job(TrainingJobName=job.name)
        except sagemaker.exceptions.ClientError as error:
            if aws_errors.code(error) not in ("ValidationException", "ResourceNotFound"):
                raise
    raise UsageError(
        f"There is no such job in {sagemaker.meta.region_name}: {job.name}. Check the name with "
        "`tfsm jobs`, and region in tfsm.toml."
    )


def ended_at(job: CloudJob) -> float | None:
    described = describe(job)
    moment = described.get("TrainingEndTime") or described["CreationTime"]
    return moment.timestamp() if described["TrainingJobStatus"] in ENDED else None


def fetch(job: CloudJob, project: Path) -> Path:
    """Give a folder with its records. Later calls reuse it."""

    def download(target: Path) -> None:
        described = describe(job)
        if described["TrainingJobStatus"] not in ENDED:
            raise TfsmError(
                "SageMaker uploads the results only when the job ends. "
                + still_running(job.name, aws.session(job.region).region_name)
            )
        address = artifacts.address_of(described, artifacts.OUTPUT)
        if not downloads.fetch(address, job.region, archive := target / artifacts.OUTPUT):
            artifacts.fetch_uncompressed(address, job.region, target)
            return
        try:
            archives.pick_from_tar(archive, target, [record.PATTERN])
        except archives.DAMAGED as error:
            raise TfsmError(f"Cannot unpack {address}: {error}. Try again.") from None
        archive.unlink()

    output = records.output_of(job, project)
    if output and records.files_in(output) and not (output / artifacts.OUTPUT).exists():
        return output
    return cache.once(job.folder(project), download)


def fetch_findings(output: Path, options: Options) -> None:
    """Once its output is here. Under --check the lists are written even if they are empty."""
    if options.check:
        entries.write_empty_lists(output)
    report_findings(output, options)


def report_findings(output: Path, options: Options) -> None:
    with entries.followed(output, options):
        for pattern in (entries.OF_HOSTS, status.PATTERN):
            for file in (output / record.FOLDER).glob(pattern):
                file.replace(output / file.name)
