"""Fetch a job's model and output. SageMaker uploads both however the job ends."""

from pathlib import Path
from typing import Any

from tfsm.common import archives, aws, downloads, interrupts
from tfsm.common.errors import TfsmError
from tfsm.hook.protocol import record
from tfsm.hook.protocol.console import say
from tfsm.project import records

MODEL, OUTPUT = "model.tar.gz", "output.tar.gz"


def prefix_of(job: Any) -> str:
    """Of a request or a description, so that any machine can find it."""
    return f"{job['OutputDataConfig']['S3OutputPath'].rstrip('/')}/{job['TrainingJobName']}"


def address_of(job: Any, archive: str) -> str:
    """A job that has failed may not name its model."""
    return f"{prefix_of(job)}/output/{archive}"


def fetch(job: Any, region: str, output: Path) -> None:
    name, status = job["TrainingJobName"], job["TrainingJobStatus"]
    again = f"The job has ended as {status}. To fetch its results:\n  tfsm jobs fetch {name}"
    try:
        if not _fetch(address_of(job, MODEL), region, output / "model"):
            say("The job saved no model.")
        _fetch(address_of(job, OUTPUT), region, output / record.FOLDER)
    except KeyboardInterrupt:
        raise interrupts.Explained(again) from None
    except (TfsmError, OSError) as error:
        raise TfsmError(f"{error}\n{again}") from None


def fetch_uncompressed(address: str, region: str, folder: Path) -> bool:
    """With CompressionType NONE, a folder stands in the archive's place."""
    with aws.explained(f"fetch {address}"):
        return aws.copy_folder(address.removesuffix(".tar.gz") + "/", region, folder)


def _fetch(address: str, region: str, folder: Path) -> bool:
    archive = folder.with_name(address.rpartition("/")[2])
    if not downloads.fetch(address, region, archive):
        return fetch_uncompressed(address, region, folder)
    try:
        refused = archives.unpack_tar(archive, folder)
    except archives.DAMAGED as error:
        raise TfsmError(f"Cannot unpack {archive}: {error}.") from None
    if refused:
        what = archive.name.partition(".")[0]
        say(
            f"Not unpacked, as each leads outside the {what} or is no file: {', '.join(refused)}. "
            f"The whole {what} is in {archive}"
        )
    else:
        archive.unlink()
    return True


def reason(job: Any) -> str:
    """Why it has not completed, or what it is doing. Empty if its status says it all."""
    phase = job.get("SecondaryStatus", "")
    return str(job.get("FailureReason") or ("" if phase == job["TrainingJobStatus"] else phase))


def ending(job: Any, output: Path | None) -> str:
    """`output` has what was fetched of it."""
    name, why = job["TrainingJobName"], reason(job)
    lines = [f"The job {name} ended as {job['TrainingJobStatus']}{f': {why}' if why else '.'}"]
    if not output:
        return f"{lines[0]}\nTo fetch its results: tfsm jobs fetch {name}"
    lines.append(f"Its files are in {output}")
    if records.failures_in(output):
        lines.append(f"To open its record: tfsm debug --replay {name}")
    return "\n".join(lines)
