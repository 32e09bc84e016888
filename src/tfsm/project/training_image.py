"""Turn the `image` setting into an image that is on this machine, with the requirements in it."""

import hashlib
import os
import re
import shutil
from pathlib import Path

from tfsm.common import STATE, pip_config
from tfsm.common.errors import TfsmError, UsageError
from tfsm.common.text import read_text
from tfsm.docker import images
from tfsm.docker.images import Image
from tfsm.hook.protocol import keras2
from tfsm.hook.protocol.console import say
from tfsm.project import delivered, package_files, pins, requirements, versions
from tfsm.project.schema import Settings

AWS_GALLERY = "public.ecr.aws/deep-learning-containers"
# The versions that anyone can pull, for the CPU and for the GPU.
AWS_TAGS = {
    "2.19": (
        "2.19.0-cpu-py312-ubuntu22.04-sagemaker",
        "2.19.0-gpu-py312-cu125-ubuntu22.04-sagemaker",
    ),
    "2.21": ("2.21.0-cpu-py312-amzn2023-sagemaker", "2.21.0-gpu-py312-cu129-amzn2023-sagemaker"),
}
OF_VERSION = Path(__file__).with_name("of_version.Dockerfile")
SLIM = Path(__file__).with_name("slim") / "Dockerfile"
SKIPPED_FOLDERS = {".git", ".idea", ".tfsm", ".venv", "__pycache__", "checkpoints", "output"}
SMALL_FILE = 2**20  # bytes


def choose(settings: Settings, architecture: str) -> str | Path:
    """Give a reference, or the Dockerfile to build."""
    image, version = settings.image, settings.image_version
    if image == "sagemaker" and architecture == "amd64" and version in AWS_TAGS:
        return f"{AWS_GALLERY}/tensorflow-training:{AWS_TAGS[version][settings.gpu]}"
    if settings.has_ready_image and version != versions.DEFAULT:
        return _dockerfile_of(version, settings.project)
    if settings.has_ready_image:
        if not delivered.sample(settings.project):  # a docker/ there is the team's own
            return SLIM
        image = "docker/Dockerfile"
    if not re.search(r"Dockerfile[^/:]*$|\.dockerfile$", image):
        return image
    if not (settings.project / image).is_file():
        raise UsageError(f"image: there is no file {image}. Restore it, or choose another image.")
    return settings.project / image


def _dockerfile_of(version: str, project: Path) -> Path:
    file, details = project / STATE / f"tensorflow-{version}/Dockerfile", versions.VERSIONS[version]
    text = read_text(OF_VERSION).replace("@RELEASE@", details.release)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.replace("@PYTHON@", str(details.image_python)).encode())
    return file


def prepare(settings: Settings, architecture: str, scratch: Path) -> Image:
    choice = choose(settings, architecture)
    if isinstance(choice, Path):
        if settings.image == "sagemaker" and architecture != "amd64":
            say(f"AWS's image is x86-64 only, so the slim image is used on {architecture}.")
        name, arguments = built_name(choice, settings.gpu), _arguments(choice, settings.gpu)
        if settings.gpu and not arguments and "tensorflow-cpu" in read_text(choice):
            say(f"{choice} installs tensorflow-cpu, which sees no GPU. `tfsm update` renews it.")
        base = images.inspect(name) or images.build(
            settings.project, name, choice, f"{choice} failed to build", arguments
        )
    else:
        base = images.inspect(choice) or images.pull(choice)
    return _with_requirements(settings, base, scratch)


def built_name(dockerfile: Path, gpu: bool) -> str:
    """The name changes with the Dockerfile and with the files that it copies."""
    text, context = read_text(dockerfile), images.context_of(dockerfile)
    copied = [
        path
        for pattern in images.copied_by(dockerfile)
        for path in ([context] if pattern == "." else sorted(context.glob(pattern)))
    ]
    return "tfsm-image:" + _digest(text + "".join(_arguments(dockerfile, gpu)), copied)


def _arguments(dockerfile: Path, gpu: bool) -> dict[str, str]:
    return {"GPU": "1"} if gpu and re.search(r"(?m)^ARG GPU\s*$", read_text(dockerfile)) else {}


def name_with_requirements(settings: Settings, base: Image) -> str:
    file, lines = settings.requirements, requirements.of(settings)
    if not (lines or settings.keras2):
        return base.name
    return "tfsm-requirements:" + _digest(
        "\n".join(
            [
                base.id,
                package_files.without_logins("\n".join(lines), {}),
                *["keras2"] * settings.keras2,
            ]
        ),
        [file.parent / path for path in requirements.local_files(file.parent, lines)],
    )


def _with_requirements(settings: Settings, base: Image, scratch: Path) -> Image:
    if (name := name_with_requirements(settings, base)) == base.name:
        return base
    if cached := images.inspect(name):
        return cached

    file, lines, context = settings.requirements, requirements.of(settings), scratch / "build"
    logins = _write_context(settings, lines, context)
    install = f"python3 -m pip install --no-cache-dir -r {requirements.FILE}"
    if settings.keras2:  # after the rest, which may bring another TensorFlow
        shutil.copy(keras2.__file__, context)
        install += " && python3 -I keras2.py"
    if certificate := pip_config.read().get("cert"):
        shutil.copy(certificate, context / "pip.crt")
        install = f"export PIP_CERT=/opt/tfsm/pip.crt && {install}"
    steps = [f"ARG {name}" for name in pip_config.build_arguments()]
    steps += ["COPY . /opt/tfsm", f"RUN cd /opt/tfsm && {install}"]
    if base.user:
        steps = ["USER root", *steps, f"USER {base.user}"]
    steps.insert(0, f"FROM {base.name}")
    (context / "Dockerfile").write_text("\n".join(steps), encoding="utf-8")
    try:
        return images.build(
            settings.project, name, context / "Dockerfile", f"{file} failed to install", {}, logins
        )
    except TfsmError as error:
        if settings.has_ready_image:
            python = versions.VERSIONS[settings.image_version].image_python
            raise pins.explained(error, lines, file, python) from None
        raise TfsmError(images.defect(base) or error) from None


def _write_context(settings: Settings, lines: list[str], context: Path) -> dict[str, str]:
    """All of it ends up in the image. So the passwords are left out, and given as variables."""
    files, logins = package_files.of(settings, lines), dict[str, str]()
    lists = package_files.lists_among(files, settings)
    texts = {name: requirements.text_of(file) for name, file in lists.items()}
    texts[requirements.FILE] = "\n".join([*lines, ""])
    for name in sorted({*files, *texts}):
        (context / name).parent.mkdir(parents=True, exist_ok=True)
        if name in texts:
            (context / name).write_bytes(package_files.without_logins(texts[name], logins).encode())
        else:
            shutil.copy(files[name], context / name)
    return logins


def _digest(text: str, paths: list[Path]) -> str:
    """Large files and those in folders count by size and time, so that they cost nothing."""
    digest = hashlib.sha256(text.encode())
    for path in paths:
        if path.is_file() and path.stat().st_size < SMALL_FILE:  # a clone gives it another time
            digest.update(os.fsencode(path.name) + path.read_bytes())
            continue
        files = [path] if path.is_file() else []
        for parent, folders, names in os.walk(path):
            folders[:] = sorted(set(folders) - SKIPPED_FOLDERS)
            files += [Path(parent, name) for name in sorted(names)]
        for file in files:
            details = file.lstat()
            digest.update(f"{file.name!a} {details.st_size} {details.st_mtime_ns}".encode())
    return digest.hexdigest()[:16]
