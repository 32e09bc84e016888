"""The image's address in private ECR, the only registry that a job pulls from by itself."""

import os
import re
from pathlib import Path

from tfsm.common.errors import UsageError
from tfsm.docker import images
from tfsm.project import job_names, training_image, versions
from tfsm.project.schema import Settings

GPU_INSTANCE = re.compile(r"ml\.[gp]\d")


def address(settings: Settings, region: str, instance_type: str) -> str:
    if images.PRIVATE_ECR.match(settings.image):
        return settings.image
    if settings.image == "sagemaker":
        is_gpu = settings.gpu or bool(GPU_INSTANCE.match(instance_type))
        return _of_aws(settings.image_version, region, is_gpu)
    if settings.image.startswith(f"{training_image.AWS_GALLERY}/"):
        registry = _of_aws(versions.DEFAULT, region, is_gpu=False).partition("/")[0]
        return settings.image.replace(training_image.AWS_GALLERY, registry)

    choice, name = training_image.choose(settings, "amd64"), job_names.prefix(settings).lower()
    registry = f"ACCOUNT.dkr.ecr.{region}.amazonaws.com"
    if isinstance(choice, Path):
        file = Path(os.path.relpath(choice, settings.project))
        context = os.path.relpath(images.context_of(choice), settings.project)
        make = f'build --platform linux/amd64 -f "{file}" -t {registry}/{name} "{context}"'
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


def _of_aws(version: str, region: str, is_gpu: bool) -> str:
    from sagemaker.core import image_uris

    if not (release := versions.VERSIONS[version].aws_release):
        raise UsageError(
            f"AWS has no training image of TensorFlow {version}. Set framework_version = "
            f'"{versions.nearest(version, on_aws=True)}", or set image = "slim" and push that.'
        )
    kind = "ml.g5.xlarge" if is_gpu else "ml.m5.xlarge"
    try:
        uri = image_uris.retrieve(
            "tensorflow", region, release, instance_type=kind, image_scope="training"
        )
    except ValueError:
        raise UsageError(
            f"The SDK knows no AWS image in {region}. Check region, or give an ECR image."
        ) from None
    name, _, tag = str(uri).rpartition(":")
    public = training_image.AWS_TAGS.get(version)  # then the job gets the image of a local run
    return f"{name}:{public[is_gpu] if public else tag}"
