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
from dataclasses import asdict, dataclass, field
from typing import IO, cast

from tfsm.common import not_pydevd
from tfsm.common.deadlines import deadline
from tfsm.common.errors import TfsmError
from tfsm.engine import checks, docker, images
from tfsm.hook.protocol import timeouts
from tfsm.hook.protocol.diagnostics import swallowed
from tfsm.hook.protocol.job import READY_WORD, TOOL
from tfsm.project.runs import Run
from tfsm.targets import sdk_environment

START_SECONDS = timeouts.seconds("start")


@dataclass(frozen=True)
class Plan:
    """All that a container is started with."""

    image: images.Image
    source: str
    script: str
    channels: dict[str, str]  # the user's and ours: name to local folder
    checkpoints: str
    hyperparameters: dict[str, str]
    environment: dict[str, str]
    instances: int
    gpu: bool
    shm_size: str
    mounts: dict[str, str] = field(default_factory=dict)  # beyond the SDK's: there to here


@dataclass(frozen=True)
class Host:
    name: str
    container: str
    python: str

    def command(self, script: str) -> list[str]:
        python = [self.python, "-IS", f"{TOOL}/{script}"]
        return docker.located("docker", "exec", "-i", self.container, *python)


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
        request = asdict(plan) | {
            "name": self._run.name,
            "root": str(self._run.scratch / "sagemaker"),
            "output": str(self._run.output),
            "compose": checks.compose().require().split(),
            "command": f"exec $SM_PYTHON_CMD -u {TOOL}/hook/__main__.py {role}",
        }
        self._run.uses_docker.touch()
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

    def dismiss(self, wait: bool = True) -> None:
        with swallowed("dismiss the SDK", OSError):
            self._orders.close()
        if wait:
            self._child.wait()
            self._log.close()
