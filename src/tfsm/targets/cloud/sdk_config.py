"""What the user's and the administrator's config.yaml for the SageMaker SDK ask of a job."""

from dataclasses import dataclass
from typing import Any

from tfsm.common.errors import UsageError
from tfsm.targets.cloud import fields
from tfsm.targets.cloud.fields import Fields

ORIGIN = "The SageMaker SDK's config.yaml"
# Each part of its section ModelTrainer, and where in the request that part's keys are.
PARTS = {
    "compute": "ResourceConfig",
    "networking": "VpcConfig",
    "outputDataConfig": "OutputDataConfig",
    "stoppingCondition": "StoppingCondition",
}


@dataclass(frozen=True)
class SdkConfig:
    request: Fields
    bucket: str
    prefix: str


def load(session: Any) -> SdkConfig:
    from sagemaker.core.config import load_sagemaker_config

    try:
        config = load_sagemaker_config(s3_resource=session.resource("s3")).get("SageMaker", {})
        modules = fields.at(config, "PythonSDK.Modules", {})
        of_trainer = _of_trainer(modules.get("ModelTrainer", {}))
    except Exception as error:  # YAML's, the schema's, S3's or a plain ValueError
        place = getattr(error, "json_path", "$").removeprefix("$").lstrip(".")
        said = " ".join(str(getattr(error, "message", error)).split()).rstrip(".")
        raise UsageError(
            f"{ORIGIN} cannot be used: {f'{place}: ' * bool(place)}{said}. Fix that file, or "
            "SAGEMAKER_USER_CONFIG_OVERRIDE or SAGEMAKER_ADMIN_CONFIG_OVERRIDE, which name it."
        ) from None
    fields.check_part(of_trainer, ORIGIN)
    return SdkConfig(
        fields.merged(config.get("TrainingJob", {}), of_trainer),
        fields.at(modules, "Session.DefaultS3Bucket", ""),
        fields.at(modules, "Session.DefaultS3ObjectKeyPrefix", ""),
    )


def _of_trainer(section: dict[str, Any]) -> Fields:
    """It has AWS's names in snake case, and some that belong one level up."""
    request, top = {"Environment": section.get("environment", {})}, fields.model().members
    if "role" in section:
        request["RoleArn"] = section["role"]
    for part, place in PARTS.items():
        for key, value in section.get(part, {}).items():
            if name := _spelt(key, top[place].members):
                request.setdefault(place, {})[name] = value
            else:
                request[_spelt(key, top) or key] = value
    return request


def _spelt(key: str, names: dict[str, Any]) -> str:
    return next((name for name in names if name.lower() == key.replace("_", "").lower()), "")
