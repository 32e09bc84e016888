"""Inspect, build and pull images."""

import base64
import json
import os
import re
import string
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tfsm.common import STATE, pip_config
from tfsm.common.errors import TfsmError
from tfsm.common.text import read_text
from tfsm.docker import client, index_password
from tfsm.hook.protocol import secrets, tensorflows, timeouts
from tfsm.hook.protocol.console import say

PRIVATE_ECR = re.compile(r"(?P<account>\d{12})\.dkr\.ecr\.(?P<region>[a-z0-9-]+)\.[a-z.]+(?=/)")
REFUSED = re.compile(r"(?i)basic auth|denied|unauthorized|authoriz|\b40[13]\b|docker login")
BUILT_LIST = Path(STATE, "images")  # an empty file for each image that this project built


@dataclass(frozen=True)
class Image:
    name: str
    id: str
    architecture: str
    user: str
    created: str = ""  # the day, as 2026-12-31


def inspect(name: str) -> Image | None:
    ok, text = client.capture("docker", "image", "inspect", name)
    if not ok:
        return None
    details = json.loads(text)[0]
    user = (details.get("Config") or {}).get("User") or ""
    return Image(
        name, details["Id"], details["Architecture"], user, details.get("Created", "")[:10]
    )


def build(
    project: Path,
    name: str,
    dockerfile: Path,
    failure: str,
    arguments: dict[str, str] | None = None,
    secret_variables: dict[str, str] | None = None,
) -> Image:
    say(f"Building {name}. Later runs reuse it.")
    values = index_password.hide(pip_config.build_arguments(), secret_variables)
    values |= arguments or {}
    with tempfile.TemporaryDirectory() as scratch:
        steps = dockerfile
        if index_password.CARRIER in values:
            steps = Path(scratch, "Dockerfile")
            steps.write_bytes(index_password.restoring(read_text(dockerfile)).encode())
        command = (
            *("docker", "build", "--network=host", "--force-rm", "--tag", name),
            *(f"--build-arg={argument}" for argument in values),
            *("--file", str(steps), str(context_of(dockerfile))),
        )
        built, log = client.with_progress(*command, env=os.environ | values)
        if not built and REFUSED.search(log) and (registries := _private_registries(dockerfile)):
            for registry, region in registries.items():
                log_in(registry, region)
            built, log = client.with_progress(*command, env=os.environ | values)
    image = inspect(name)
    if not (built and image):
        plain = re.sub(r"\x1b\[\d+m", "", log)
        for value in filter(None, (secret_variables or {}).values()):
            plain = plain.replace(value, secrets.MASK)
        errors = re.findall(r"ERROR: (?!failed to|process )(.*)", plain) or plain.splitlines()
        raise TfsmError(f"{failure}: {errors[-1].rstrip('.')}. Fix that and try again.")
    (project / BUILT_LIST).mkdir(parents=True, exist_ok=True)
    (project / BUILT_LIST / name.replace(":", "@")).touch()
    return image


def copied_by(dockerfile: Path) -> list[str]:
    """Patterns, from the build's context."""
    text = read_text(dockerfile).replace("\\\n", " ")
    copies = re.findall(r"(?im)^\s*(?:COPY|ADD)\s+(?!.*--from=)(.*)", text)
    words = [word for line in copies for word in re.findall(r'[^\s",\[\]]+', line)[:-1]]
    return [os.path.normpath(w.lstrip("/") or ".") for w in words if not re.match("--|.*://", w)]


def context_of(dockerfile: Path) -> Path:
    """Its own folder, unless only the one above has what it copies, as for `docker build -f`."""
    patterns = [pattern for pattern in copied_by(dockerfile) if pattern != "."]
    folders = (f for f in dockerfile.parents[:2] if all(any(f.glob(p)) for p in patterns))
    return next(folders, dockerfile.parent)


def _private_registries(dockerfile: Path) -> dict[str, str]:
    """Each with its region. The address is often put together from arguments."""
    text = read_text(dockerfile)
    defaults = dict(re.findall(r"""(?im)^\s*ARG\s+(\w+)=["']?([^\s"']*)""", text))
    for _ in defaults:  # one may hold another
        text = string.Template(text).safe_substitute(defaults)
    return {found[0]: found["region"] for found in PRIVATE_ECR.finditer(text)}


def pull(name: str) -> Image:
    say(f"Pulling {name}. Later runs reuse it.")
    pulled, log = client.with_progress("docker", "pull", name)
    if not pulled and (registry := PRIVATE_ECR.match(name)):
        log_in(registry[0], registry["region"])
        pulled, log = client.with_progress("docker", "pull", name)
    if image := inspect(name):
        return image
    raise TfsmError(
        f"The image {name} is not on this machine, and the pull failed: {log.splitlines()[-1]}\n"
        "Check the name, the network and `docker login`, or use --target process."
    )


def log_in(registry: str, region: str) -> None:
    from tfsm.common import aws

    with aws.explained(f"log in to {registry}"):
        answer = aws.session(region).client("ecr").get_authorization_token()
    token = base64.b64decode(answer["authorizationData"][0]["authorizationToken"]).decode()
    user, _, password = token.partition(":")
    command = ("docker", "login", "--username", user, "--password-stdin", registry)
    ok, error = client.capture(*command, stdin=password)
    if not ok:
        raise TfsmError(f"Could not log in to {registry}: {error}. Check your access to ECR.")


def try_import(image: Image) -> tuple[bool, str]:
    """Of TensorFlow. Give success, and the line that says how it went."""
    shell = 'python3 - 2>/dev/null; echo "$?"'
    command = ("docker", "run", "--rm", "-i", "--network=none", "--entrypoint=/bin/bash", image.id)
    probe = read_text(Path(tensorflows.__file__))
    ok, text = client.capture(*command, "-c", shell, stdin=probe, timeout=timeouts.seconds("start"))
    if not ok:
        return False, f"TensorFlow could not be tried in {image.name} ({text}). Restart Docker."
    *lines, status = text.splitlines()
    crashed = f"Importing TensorFlow ends Python with status {status}. Use a native image."
    return status == "0", (lines or [crashed])[-1]


def defect(image: Image, also_tensorflow: bool = False) -> str:
    """Say what keeps SageMaker from starting in this image, if anything does."""
    probe = (
        "command -v python3 || command -v python || echo no-Python; "
        "command -v pip3 || command -v pip || echo no-pip; "
        "python3 -c 'import sys; sys.version_info < (3, 9) and print(\"no-Python 3.9+\")' || true"
    )
    if also_tensorflow:
        find = "import importlib.util as u; u.find_spec('tensorflow') or print('no-TensorFlow')"
        probe += f'; python3 -c "{find}" || true'
    ok, text = client.capture(
        "docker", "run", "--rm", "--network=none", "--entrypoint=/bin/bash", image.id, "-c", probe
    )
    if "exec format error" in text:
        return (
            f"The image {image.name} is built for the {image.architecture} architecture, which "
            'this machine cannot run. Use a build for this machine, or image = "slim".'
        )
    missing = re.findall(r"(?m)^no-(.*)", text) if ok else re.findall(r"/bin/(bash)", text)
    if not missing:
        return ""
    if missing[0] == "TensorFlow":
        return f"The image {image.name} has no TensorFlow. Add it to requirements.txt."
    return (
        f"The image {image.name} has no {missing[0]}. SageMaker needs bash, Python and pip: "
        "add them to the image, or choose another."
    )
