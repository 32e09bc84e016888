"""The image's address in private ECR, the only registry that a job pulls from by itself."""

import os
import re
from pathlib import Path

from tfsm.common.errors import UsageError
from tfsm.docker import images
from tfsm.project import job_names, training_image
from tfsm.project.schema import Settings

GPU_INSTANCE = re.compile(r"ml\.[gp]\d")


def address(settings: Settings, region: str, instance_type: str) -> str:
    if images.PRIVATE_ECR.match(settings.image):
        return settings.image
    if settings.image == "sagemaker":
        tag = training_image.AWS_TAGS[settings.gpu or bool(GPU_INSTANCE.match(instance_type))]
        return f"{_aws_registry(region)}/tensorflow-training:{tag}"
    if settings.image.startswith(f"{training_image.AWS_GALLERY}/"):
        return settings.image.replace(training_image.AWS_GALLERY, _aws_registry(region))

    choice, name = training_image.choose(settings, "amd64"), job_names.prefix(settings).lower()
    registry = f"ACCOUNT.dkr.ecr.{region}.amazonaws.com"
    if isinstance(choice, Path):
        file = Path(os.path.relpath(choice, settings.project))
        make = f'build --platform linux/amd64 -f "{file}" -t {registry}/{name} "{file.parent}"'
    else:
        make = f"tag {choice} {registry}/{name}"
    raise UsageError(
        f"SageMaker cannot pull the image {settings.image}: it is local, or not in private ECR. "
        "Push it, with your account's number for ACCOUNT:\n"
        f"  aws ecr create-repository --region {region} --repository-name {name}\n"
        f"  aws ecr get-login-password --region {region} | "
        f"docker login --username AWS --password-stdin {registry}\n"
        f"  docker {make}\n"
        f"  docker push {registry}/{name}\n"
        f"  tfsm submit --image {registry}/{name}"
    )


def _aws_registry(region: str) -> str:
    from sagemaker.core import image_uris

    version = training_image.AWS_TAGS[False].partition("-")[0]
    try:
        uri = image_uris.retrieve(
            "tensorflow", region, version, instance_type="ml.m5.xlarge", image_scope="training"
        )
    except ValueError:
        raise UsageError(
            f"The SDK knows no AWS image in {region}. Check region, or give an ECR image."
        ) from None
    return str(uri).partition("/")[0]
