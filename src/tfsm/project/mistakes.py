"""What people type into tfsm.toml that is valid TOML, but not what they mean."""

import difflib
import re
from collections.abc import Iterator
from typing import Any

from tfsm.project.schema import DEFAULTS

# The names in the SageMaker SDK, versions 2 and 3.
SDK_NAMES = {
    "entry_point": "script",
    "entry_script": "script",
    "source_dir": "source",
    "dependencies": "libraries",
    "instance_count": "instances",
    "train_instance_count": "instances",
    "train_instance_type": "instance_type",
    "image_uri": "image",
    "training_image": "image",
    "inputs": "channels",
    "input_data_config": "channels",
    "checkpoint_local_path": "checkpoints",
    "container_arguments": "arguments",
    "default_bucket": "bucket",
    "role_arn": "role",
}
OTHER_HINTS = {
    "port|debug_port": "Remove it: the port is set in the Debug Server dialog.",
    "(train_)?max_run|max_runtime_in_seconds": "Write 'max_hours', in hours and not in seconds.",
    "py_version": "Python's version comes with 'framework_version' or 'image'.",
    "output_path|code_location": "A cloud job's files go to 'bucket'.",
    "distribution|distributed": "With 'instances' above 1, each host gets TF_CONFIG.",
    "base_job_name": "Write 'job_prefix'.",
    "input_mode": "List the channels to stream under 'fast_file'.",
}
SDK_FIELDS = {
    "(train_)?volume_size(_in_gb)?": "ResourceConfig.VolumeSizeInGB",
    "volume_kms_key": "ResourceConfig.VolumeKmsKeyId",
    "keep_alive_period_in_seconds": "ResourceConfig.KeepAlivePeriodInSeconds",
    "output_kms_key": "OutputDataConfig.KmsKeyId",
    "(train_)?use_spot_instances": "EnableManagedSpotTraining",
    "max_wait": "StoppingCondition.MaxWaitTimeInSeconds",
    "subnets": "VpcConfig.Subnets",
    "security_group_ids": "VpcConfig.SecurityGroupIds",
    "enable_network_isolation": "EnableNetworkIsolation",
    "metric_definitions": "AlgorithmSpecification.MetricDefinitions",
    "checkpoint_s3_uri": "CheckpointConfig.S3Uri",
}
ESCAPES = {"\b": r"\b", "\t": r"\t", "\n": r"\n", "\f": r"\f", "\r": r"\r", "\x1b": r"\e"}
BACKSLASH = "In double quotes a backslash starts an escape: write /, or use single quotes."


def hint_for(key: str) -> str:
    """For a key that is no setting."""
    name = key.lower().replace("-", "_")
    if hint := _known_hint(name):
        return hint
    if near := difflib.get_close_matches(name, [*DEFAULTS, *SDK_NAMES], n=1, cutoff=0.7):
        return f"Did you mean {SDK_NAMES.get(near[0], near[0])!r}?"
    if re.fullmatch("([A-Z][a-z]+){2,}", key):
        return "A field of CreateTrainingJob belongs under [sagemaker]."
    return "An option of your script belongs under [hyperparameters]."


def in_tables(table: dict[str, Any], text: str) -> Iterator[str]:
    """Each may be meant, as a tag can be called `region`. So it is said, and not refused."""
    for heading, rows in table.items():
        below = re.split(rf"(?m)^\s*\[\s*{heading}\s*\]", text)[-1]
        below = re.split(r"(?m)^\s*\[", below)[0]
        for key, value in rows.items() if isinstance(rows, dict) else ():
            name = key.replace("-", "_")
            name = name if heading == "environment" or name.isalpha() else name.lower()
            is_bare = re.search(rf"(?m)^\s*{re.escape(key)}\s*=", below)
            if is_bare and (name in DEFAULTS or name in SDK_NAMES):
                yield (
                    f"{key} is below [{heading}], so it counts as one of those, and not as the "
                    f"setting {SDK_NAMES.get(name, name)}. Move it above the first [table], or "
                    f'write "{key}" in quotes if you mean it.'
                )
            if heading != "channels":  # a path, so that is refused
                yield from _escaped(f"{heading}.{key}", value, text)
    arguments = table.get("arguments")
    for word in arguments if isinstance(arguments, list) else ():
        yield from _escaped("arguments", word, text)


def escape_in(value: str) -> str:
    """As it was typed, if the value holds one."""
    return next((typed for character, typed in ESCAPES.items() if character in value), "")


def _known_hint(name: str) -> str:
    if name in SDK_NAMES:
        return f"Did you mean {SDK_NAMES[name]!r}? That is its name here."
    for names, field in SDK_FIELDS.items():
        if re.fullmatch(names, name):
            return f"That option of the SageMaker SDK is {field} here, under [sagemaker]."
    return next((hint for names, hint in OTHER_HINTS.items() if re.fullmatch(names, name)), "")


def _escaped(origin: str, value: object, text: str) -> Iterator[str]:
    """Only where the value looks like a path from Windows."""
    found = re.fullmatch(r"[\w.:-]+([\b\t\n\f\r\x1b][\w.-]{2,})+", str(value))
    if found and found[0].translate(str.maketrans(ESCAPES)) in text:
        yield f"{origin} holds a control character, {escape_in(found[0])}. {BACKSLASH}"
