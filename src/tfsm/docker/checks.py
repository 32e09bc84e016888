"""Is Docker usable? Standard library only: the template's hook shares these with `doctor`."""

from __future__ import annotations

import re
import shutil
import sys
from dataclasses import dataclass

from tfsm.common.errors import TfsmError
from tfsm.docker.client import capture
from tfsm.hook.protocol import diagnostics, timeouts

WITHOUT_DOCKER = 'Or run without it: "Debug without Docker", which is --target process.'
FIXES = {
    "client": {
        "linux": "Install Docker Engine: https://docs.docker.com/engine/install/.",
        "darwin": "Install Docker Desktop: brew install --cask docker.",
        "win32": "Install Docker Desktop: winget install Docker.DockerDesktop.",
    },
    "engine": {
        "linux": "Start it: sudo systemctl start docker.",
        "darwin": "Start Docker Desktop: open -a Docker.",
        "win32": "Start Docker Desktop from the Start menu.",
    },
    "permission": {
        "linux": "Join the docker group (sudo usermod -aG docker $USER) and log in again.",
        "darwin": "Restart Docker Desktop as your own user.",
        "win32": "Join the docker-users group and sign in again.",
    },
    "compose": {
        "linux": "Install the docker-compose-plugin package (docker-compose-v2 on Ubuntu).",
        "darwin": "Update Docker Desktop, or: brew install docker-compose.",
        "win32": "Update Docker Desktop, which includes it.",
    },
}


@dataclass(frozen=True)
class Check:
    name: str
    finding: str
    fix: str = ""  # empty when all is well
    value: str = ""

    def require(self) -> str:
        if self.fix:
            raise TfsmError(f"{self.finding} {self.fix}")
        return self.value


def engine(timeout: float | None = None) -> Check:
    """The value is the engine's architecture."""
    if not shutil.which("docker"):
        return _failed("Docker", "Docker is not installed, or not on PATH.", "client")
    template = "{{.Server.Version}} {{.Server.Arch}}"
    timeout = timeout or timeouts.seconds("check")
    ok, text = capture("docker", "version", "--format", template, timeout=timeout)
    if ok:
        version, _, architecture = text.rpartition(" ")
        return Check("Docker", f"engine {version} on {architecture}", value=architecture)
    if re.search("permission denied|access is denied", text, re.IGNORECASE):
        return _failed("Docker", "You have no permission to use the Docker engine.", "permission")
    diagnostics.note("Could not reach the Docker engine", ChildProcessError(text))
    return _failed("Docker", "The Docker engine is not running, or does not answer.", "engine")


def compose(timeout: float | None = None) -> Check:
    """The value is the command that runs it."""
    timeout = timeout or timeouts.seconds("check")
    for command in ("docker compose", "docker-compose"):
        ok, text = capture(*command.split(), "version", "--short", timeout=timeout / 2)
        if ok:
            return Check("Compose", f"{command}, version {text}", value=command)
    return _failed("Compose", "Docker Compose is missing, or does not answer.", "compose")


def nvidia() -> Check:
    _, runtimes = capture("docker", "info", "--format", "{{json .Runtimes}}")
    if "nvidia" in runtimes or shutil.which("nvidia-container-runtime-hook"):
        return Check("GPU", "Docker has the NVIDIA runtime")
    return Check(
        "GPU",
        "gpu = true, but Docker has no NVIDIA runtime.",
        "Install the NVIDIA Container Toolkit and restart Docker, or set gpu = false.",
    )


def run_all(timeout: float) -> list[Check]:
    from concurrent.futures import ThreadPoolExecutor  # slow to import, and no click comes here

    with ThreadPoolExecutor() as pool:
        found = list(pool.map(lambda check: check(timeout), (engine, compose)))
    return found if shutil.which("docker") else found[:1]


def _failed(name: str, finding: str, kind: str) -> Check:
    fix = FIXES[kind].get(sys.platform, FIXES[kind]["linux"])
    return Check(name, finding, f"{fix} {WITHOUT_DOCKER}")
