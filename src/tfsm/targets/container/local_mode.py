"""Have the SageMaker SDK start a run's containers.

The SDK runs in a child process: its import overlaps with our preparations and escapes the
IDE's debugger, and its environment can be emptied of AWS. It is dismissed once the containers
are up, as its way of following them loses output and ignores Stop.
"""

import json
import os
import re
import subprocess
import sys
from collections import deque
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO, cast

from tfsm.common import not_pydevd
from tfsm.common.deadlines import deadline
from tfsm.common.errors import TfsmError
from tfsm.docker import checks, client, images
from tfsm.hook.protocol import timeouts
from tfsm.hook.protocol.diagnostics import swallowed
from tfsm.hook.protocol.job import READY_WORD, TOOL, original_of
from tfsm.project.runs import CHECKPOINTS, Run
from tfsm.targets import sdk_environment
from tfsm.targets.container.volumes import Volumes

START_SECONDS = timeouts.seconds("start")


@dataclass(frozen=True)
class Plan:
    """All that a container is started with."""

    image: images.Image
    script: str
    # These three are from a place in the container to one on this machine.
    folders: dict[str, str]  # the user's, of which the script gets copies
    read_only: dict[str, str]  # what links in them lead to, and what is mounted in them
    ours: dict[str, str]
    large: list[str]  # the places of the folders that are worth an overlay
    checkpoints: str  # if the runs share a folder
    hyperparameters: dict[str, str]
    environment: dict[str, str]
    instances: int
    gpu: bool
    shm_size: str
    has_network: bool


@dataclass(frozen=True)
class Host:
    name: str
    container: str
    python: str

    def command(self, script: str) -> list[str]:
        python = [self.python, "-IS", f"{TOOL}/{script}"]
        return client.located("docker", "exec", "-i", self.container, *python)


class LocalMode:
    def __init__(self, run: Run, verbose: bool = False) -> None:
        self._run, self._verbose = run, verbose
        environment = {k: v for k, v in os.environ.items() if not re.match("AWS_|COMPOSE_", k)}
        environment |= sdk_environment.offline(run.scratch)
        environment |= {"COMPOSE_PROJECT_NAME": run.name, "COMPOSE_MENU": "false"}
        environment |= {"PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1", "PYTHONDONTWRITEBYTECODE": ""}
        self._child = subprocess.Popen(
            not_pydevd.command("tfsm.targets.container.sdk_child"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            env=environment,
            cwd=run.scratch,
            start_new_session=True,
        )
        self._orders, self._log = cast("list[IO[str]]", [self._child.stdin, self._child.stdout])

    def __enter__(self) -> "LocalMode":
        return self

    def __exit__(self, *_: object) -> None:
        self.dismiss()

    def start(self, plan: Plan, role: str = "serve") -> list[Host]:
        """`role` is what hook/__main__.py is started as."""
        self._run.uses_docker.touch()
        (checkpoints := Path(plan.checkpoints or self._run.output / CHECKPOINTS)).mkdir(
            exist_ok=True
        )
        request = asdict(plan) | {
            **self._volumes(plan),
            "checkpoints": str(checkpoints),
            "name": self._run.name,
            "root": str(self._run.scratch / "sagemaker"),
            "output": str(self._run.output),
            "compose": checks.compose().require().split(),
            "command": f"exec $SM_PYTHON_CMD -u {TOOL}/hook/__main__.py {role}",
        }
        with swallowed("give the SDK its request", BrokenPipeError):
            print(json.dumps(request), file=self._orders, flush=True)
        hosts = []
        recent: deque[str] = deque(maxlen=5)
        with deadline(START_SECONDS, lambda: self.dismiss(wait=False)) as expired:
            for line in self._log:
                if self._verbose or line.startswith("tfsm:"):
                    sys.stderr.write(line)
                recent.append(line.strip())
                if ready := re.search(f"{READY_WORD} (.*)", line):
                    hosts.append(Host(*json.loads(ready[1])))
                    if len(hosts) == plan.instances:
                        self.dismiss(wait=False)
                        return sorted(hosts, key=lambda host: int(host.name.partition("-")[2]))
        if expired.is_set():
            raise TfsmError(
                f"Docker Compose did not start the container within {START_SECONDS:g} s. "
                f"Restart Docker, or raise {timeouts.PREFIX}START. --verbose shows how far it came."
            )
        if plan.gpu:
            checks.nvidia().require()
        raise TfsmError(
            images.defect(plan.image)
            or "\n".join(["The container did not start. --verbose shows more than this:", *recent])
        )

    def _volumes(self, plan: Plan) -> dict[str, object]:
        """Each host has its own, as in the cloud."""
        volumes = Volumes(self._run.name, plan.image.id)
        hosts: list[dict[str, str]] = [{} for _ in range(plan.instances)]
        read_only = dict(plan.read_only)
        for place, folder in plan.folders.items():
            names = [volumes.overlay(folder) for _ in hosts if place in plan.large]
            if not (names and volumes.shows(names[0], folder)):
                names, read_only[original_of(place)] = [volumes.empty() for _ in hosts], folder
            for host, name in zip(hosts, names, strict=True):
                host[place] = name
        volumes.open_to_the_images_user()
        return {"volumes": hosts, "read_only": read_only}

    def dismiss(self, wait: bool = True) -> None:
        with swallowed("dismiss the SDK", OSError):
            self._orders.close()
        if wait:
            self._child.wait()
            self._log.close()
