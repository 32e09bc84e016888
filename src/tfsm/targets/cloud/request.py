"""Put the CreateTrainingJob request together. It reads the account, and changes nothing in it."""

import json
import re
from dataclasses import dataclass, replace
from typing import Any

from tfsm.common.errors import UsageError
from tfsm.hook.protocol import secrets, timeouts
from tfsm.hook.protocol.job import CHECKPOINTS, DATA, TOOL, Job
from tfsm.hook.protocol.options import Options
from tfsm.project import job_names, job_secrets
from tfsm.project.runs import Run
from tfsm.project.schema import Settings
from tfsm.targets import description
from tfsm.targets.cloud import (
    account,
    checkpoints,
    disk,
    distribution,
    fields,
    image,
    inputs,
    live,
    local_files,
    sdk_config,
    secret_places,
)
from tfsm.targets.cloud.fields import Fields
from tfsm.targets.cloud.uploads import Uploader

VOLUME_GB = 30  # as in the SDK
# With exec, no shell stands between SageMaker's SIGTERM and the hook.
COMMAND = (
    'exec "$(command -v python3 || command -v python)" -u '
    f"{TOOL}/hook/__main__.py cloud {TOOL}/job.json"
)


@dataclass(frozen=True)
class Plan:
    request: Fields
    bucket: account.Bucket
    data: list[inputs.Channel]
    code: list[inputs.Channel]
    secrets: dict[str, secret_places.Place]

    @property
    def users_code(self) -> list[inputs.Channel]:
        return [c for c in self.code if c.name not in ("tfsm", "sm_drivers")]

    @property
    def upload_options(self) -> dict[str, str]:
        output = self.request["OutputDataConfig"]
        is_there = f"{output['S3OutputPath']}/".startswith(f"s3://{self.bucket.name}/")
        return self.bucket.if_ours | (live.encryption(self.request) if is_there else {})


def plan(settings: Settings, options: Options, run: Run, session: Any, uploader: Uploader) -> Plan:
    table, s3 = settings.sagemaker, session.client("s3")
    fields.check_part(table, "tfsm.toml: [sagemaker]")
    config = sdk_config.load(session)
    request = fields.merged(config.request, _of_settings(settings, session.region_name), table)
    values = request["HyperParameters"] | settings.hyperparameters
    job_secrets.refuse_in_the_open(settings, values, request["Environment"])
    kept = secret_places.of(settings, request, session.region_name)
    if not fields.at(table, "AlgorithmSpecification.ContainerEntrypoint"):  # that may start MPI
        distribution.check(settings, fields.hosts(request))
    if not request.get("RoleArn"):
        raise UsageError(
            "Cannot submit the job: no IAM role. Set role in tfsm.toml to a SageMaker "
            "execution role's name or ARN."
        )
    request["RoleArn"] = account.role_arn(session, request["RoleArn"])
    bucket, prefix = account.bucket(session, settings.bucket, config), job_names.prefix(settings)
    name = f"{prefix}-{run.output.name}"
    places = inputs.Places(
        bucket.address(prefix, name), bucket.address(prefix, "data"), run.scratch
    )
    saved = checkpoints.address(settings, bucket, places.job, options.resume, s3)
    ours = {
        "TrainingJobName": name,
        "ResourceConfig": {"VolumeSizeInGB": VOLUME_GB},
        "OutputDataConfig": {"S3OutputPath": bucket.address(prefix)},
        "CheckpointConfig": {"S3Uri": saved, "LocalPath": CHECKPOINTS},
    }
    request = fields.merged(ours, request)
    _fit_times(request, table)
    # Once before the data's folders are walked, which may take a while.
    fields.check({key: value for key, value in request.items() if key != "InputDataConfig"})

    code = inputs.of_code(settings, places)
    data = inputs.of_data(settings, places, s3)
    fields.check(draft := _with_channels(request, data + code))
    disk.check(draft, {c.name: c.size for c in data + code if c.size is not None}, s3)
    data = [inputs.named_by_content(channel, places, uploader) for channel in data]
    request = _with_channels(request, data + code)
    ours_by_name = {channel.name for channel in code}
    local_files.write_job(
        _for_the_hook(settings, options, request, ours_by_name), kept, run.scratch
    )
    return Plan(
        {key: v for key, v in request.items() if v not in ({}, [])}, bucket, data, code, kept
    )


def _with_channels(request: Fields, channels: list[inputs.Channel]) -> Fields:
    return fields.merged({"InputDataConfig": [each.as_field() for each in channels]}, request)


def _of_settings(settings: Settings, region: str) -> Fields:
    table = settings.sagemaker
    resources = {"InstanceType": settings.instance_type, "InstanceCount": settings.instances}
    kind = fields.at(table, "ResourceConfig.InstanceType", settings.instance_type)
    for groups in ("InstanceGroups", "InstancePreferences"):  # AWS takes one or the other
        if listed := fields.at(table, f"ResourceConfig.{groups}"):
            resources, kind = {}, listed[0].get("InstanceType", kind)
    given = fields.at(table, "AlgorithmSpecification.TrainingImage")
    return {
        "AlgorithmSpecification": {
            "TrainingImage": given or image.address(settings, region, kind),
            "TrainingInputMode": "File",
            "ContainerEntrypoint": ["/bin/bash"],
            "ContainerArguments": ["-c", COMMAND],
        },
        "ResourceConfig": resources,
        "StoppingCondition": {"MaxRuntimeInSeconds": round(settings.max_hours * 3600)},
        # For AWS's console, which takes no line break. The script gets the original.
        "HyperParameters": {
            name: re.sub(r"[\r\n]", " ", text) for name, text in settings.hyperparameters.items()
        },
        "Environment": description.environment(settings),
        "Tags": [{"Key": key, "Value": value} for key, value in settings.tags.items()],
        **({"RoleArn": settings.role} if settings.role else {}),
    }


def _fit_times(request: Fields, table: Fields) -> None:
    """A spot job needs a longest wait, which counts the run too."""
    times = request["StoppingCondition"]
    if request.get("EnableManagedSpotTraining"):
        times.setdefault("MaxWaitTimeInSeconds", times["MaxRuntimeInSeconds"])
    if times.get("MaxWaitTimeInSeconds", float("inf")) < times["MaxRuntimeInSeconds"]:
        if fields.at(table, "StoppingCondition.MaxRuntimeInSeconds"):
            raise UsageError(
                "tfsm.toml: [sagemaker]: MaxWaitTimeInSeconds counts the run too. Raise it to "
                "MaxRuntimeInSeconds at least."
            )
        times["MaxRuntimeInSeconds"] = times["MaxWaitTimeInSeconds"]


def _for_the_hook(settings: Settings, options: Options, request: Fields, ours: set[str]) -> Job:
    """The script also gets what only [sagemaker] or the SDK's configuration has."""
    values = dict(settings.hyperparameters)
    values |= {name: v for name, v in request["HyperParameters"].items() if name not in values}
    names = [c["ChannelName"] for c in request["InputDataConfig"] if c["ChannelName"] not in ours]
    return replace(
        description.describe(replace(settings, hyperparameters=values), options),
        channels={name: f"{DATA}/{name}" for name in names},
        environment=timeouts.overrides("stall") | request["Environment"],
        live_address="" if request.get("EnableNetworkIsolation") else live.address_of(request),
        upload_options=live.encryption(request),
        checkpoints=request["CheckpointConfig"]["LocalPath"],
    )


def to_show(request: Fields) -> str:
    """As JSON, fit for a CI's log."""
    hidden = dict.fromkeys(request.get("Environment", {}), secrets.MASK)
    return json.dumps(request | ({"Environment": hidden} if hidden else {}), indent=2)
