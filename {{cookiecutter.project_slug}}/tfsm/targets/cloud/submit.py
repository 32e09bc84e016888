"""Run the job as a managed SageMaker training job."""

import dataclasses
import functools
import json
import logging
import os
import re
import shutil
from pathlib import Path
from typing import Any

from tfsm.common import PACKAGE, aws, interrupts
from tfsm.common.errors import TfsmError, UsageError
from tfsm.engine import images
from tfsm.hook.shared.console import confirm, say
from tfsm.hook.shared.job import CHECKPOINTS, DATA, LIBRARY, TOOL, channel_for_sdk
from tfsm.hook.shared.options import Options
from tfsm.project import hyperparameters, records, requirements, runs, training_image
from tfsm.project.schema import Settings
from tfsm.targets import description, sdk_environment, sdk_private
from tfsm.targets.cloud import results, watch

NOT_UPLOADED = [".git", ".idea", ".tfsm", ".venv", ".env", "__pycache__", ".DS_Store"]
GPU_INSTANCE = re.compile(r"ml\.[gp]\d")


def run(settings: Settings, options: Options) -> int:
    with runs.Run.create(settings.project) as run:
        os.environ.update(sdk_environment.without_telemetry(run.scratch))
        if not options.verbose:
            logging.disable(logging.CRITICAL)
        with aws.explained("submit the job"):
            session = _checked_session(settings)
            image = _image(settings, session.region_name)
            say(
                f"{settings.script.name} on {settings.instances} x {settings.instance_type} in "
                f"{session.region_name}, for {settings.max_hours:g} hours at most, in {image}."
            )
            if options.dry_run:
                say("This was a dry run: nothing was uploaded or started.")
                return 0
            if not (options.yes or confirm("AWS charges for this job. Start it?")):
                raise TfsmError("Nothing was started. Answer y, or pass --yes.")
            name = _start(settings, options, run, session, image)
        job = records.CloudJob(name, session.region_name)
        if settings.record:
            job.note_in(run.output)
        at_end = functools.partial(results.fetch_findings, job, run, options)
        return watch.follow(session, name, run.output, at_end)


def _checked_session(settings: Settings) -> Any:
    session = aws.session(settings.region)
    aws.require_credentials(session)
    if not session.region_name:
        raise UsageError("Cannot submit the job: no AWS region. Set region in tfsm.toml.")
    if not settings.role:
        raise UsageError(
            "Cannot submit the job: no IAM role. Set role in tfsm.toml to a SageMaker "
            "execution role's name or ARN."
        )
    return session


def _image(settings: Settings, region: str) -> str:
    if images.PRIVATE_ECR.match(settings.image):
        return settings.image
    if settings.image == "sagemaker":
        tag = training_image.AWS_TAGS[
            settings.gpu or bool(GPU_INSTANCE.match(settings.instance_type))
        ]
        return f"{_aws_registry(region)}/tensorflow-training:{tag}"
    if settings.image.startswith(f"{training_image.AWS_GALLERY}/"):
        return settings.image.replace(training_image.AWS_GALLERY, _aws_registry(region))

    choice, name = training_image.choose(settings, "amd64"), _base_name(settings).lower()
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

    try:
        uri = image_uris.retrieve(
            "tensorflow", region, "2.19", instance_type="ml.m5.xlarge", image_scope="training"
        )
    except ValueError:
        raise UsageError(
            f"The SDK knows no AWS image in {region}. Check region, or give an ECR image."
        ) from None
    return str(uri).partition("/")[0]


def _base_name(settings: Settings) -> str:
    return "-".join(re.findall("[A-Za-z0-9]+", settings.project.name))[:40].strip("-") or "tfsm"


def _start(settings: Settings, options: Options, run: runs.Run, boto: Any, image: str) -> str:
    from sagemaker.core.helper.session_helper import Session
    from sagemaker.train import configs
    from sagemaker.train.model_trainer import ModelTrainer

    name = _base_name(settings)
    sdk_private.keep_to_configured_endpoints(boto)
    session = Session(boto_session=boto, default_bucket=settings.bucket or None)
    started: list[str] = []
    _note_job_name(boto, started)
    source = _stage_source(settings, run.scratch)
    channels = settings.channels | _stage_ours(settings, options, run.scratch)
    say("Uploading the code and the data.")
    try:
        ModelTrainer(
            sagemaker_session=session,
            role=settings.role,
            training_image=image,
            base_job_name=name,
            compute=configs.Compute(
                instance_type=settings.instance_type, instance_count=settings.instances
            ),
            stopping_condition=configs.StoppingCondition(
                max_runtime_in_seconds=round(settings.max_hours * 3600)
            ),
            source_code=configs.SourceCode(
                source_dir=str(source),
                entry_script=settings.script.relative_to(settings.source).as_posix(),
                requirements=requirements.FILE if (source / requirements.FILE).exists() else None,
                command=f"$SM_PYTHON_CMD -u {TOOL}/hook/__main__.py job {TOOL}/job.json",
                ignore_patterns=[],
            ),
            input_data_config=[
                configs.InputData(channel_name=channel_for_sdk(channel), data_source=place)
                for channel, place in channels.items()
            ],
            checkpoint_config=configs.CheckpointConfig(
                s3_uri=f"s3://{session.default_bucket()}/{name}/checkpoints", local_path=CHECKPOINTS
            ),
            hyperparameters=hyperparameters.for_sdk(settings.hyperparameters),
            environment=settings.environment or None,
            tags=[configs.Tag(key=key, value=value) for key, value in settings.tags.items()]
            or None,
        ).train(wait=False)
    except ValueError as error:  # the SDK's own checks, of the role above all
        raise UsageError(f"The SageMaker SDK refused the job: {error}") from None
    except KeyboardInterrupt:
        running = started and watch.still_running(started[0], boto.region_name, "may be")
        raise interrupts.Explained(running or "Stopped. No job was started.") from None
    return started[0]


def _note_job_name(boto: Any, started: list[str]) -> None:
    """The SDK makes up the name, and Ctrl-C may come while the request is on its way."""
    boto.events.register(
        "before-parameter-build.sagemaker.CreateTrainingJob",
        lambda params, **_: started.append(params["TrainingJobName"]),
    )


def _stage_source(settings: Settings, scratch: Path) -> Path:
    source = _copy(settings.source, scratch / "code", settings)
    lines, home = requirements.of(settings), settings.requirements.parent
    for path in requirements.local_files(home, lines):
        if not (source / path).exists():
            requirements.copy(home / path, source / path)
    (source / requirements.FILE).unlink(missing_ok=True)
    if lines:
        (source / requirements.FILE).write_bytes("\n".join([*lines, ""]).encode())
    return source


def _stage_ours(settings: Settings, options: Options, scratch: Path) -> dict[str, str]:
    """The hook goes along, without a debugger: it gives the script the same contract."""
    job = description.describe(settings, options)
    tool = scratch / "tfsm"
    _copy(PACKAGE / "hook", tool / "hook", settings)
    shutil.copy(PACKAGE / "__init__.py", tool)
    (tool / "job.json").write_text(json.dumps(dataclasses.asdict(job)), encoding="utf-8")
    channels = {"tfsm": str(tool)}
    for library, (_, mount) in zip(settings.libraries, job.libraries, strict=True):
        if mount.startswith(LIBRARY):  # or else it is a part of the source
            channel = mount.removeprefix(f"{DATA}/")
            channels[channel] = str(_copy(library, scratch / channel, settings))
    return channels


def _copy(folder: Path, target: Path, settings: Settings) -> Path:
    """The source folder may be the project itself, with its results and data in it."""
    elsewhere = {settings.project / "output", settings.checkpoints, PACKAGE}

    def ignored(parent: str, names: list[str]) -> list[str]:
        paths = (Path(parent, name) for name in names)
        return [
            path.name
            for path in paths
            if path.name in NOT_UPLOADED or path in elsewhere or (path / "pyvenv.cfg").exists()
        ]

    return Path(shutil.copytree(folder, target, ignore=ignored, ignore_dangling_symlinks=True))
