"""Run the Docker client. Standard library only: the template's hook uses it."""

from __future__ import annotations

import shutil
import subprocess
import sys
from collections import deque

from tfsm.hook.protocol import diagnostics, timeouts

COMPOSE_LABEL = "com.docker.compose.project"


def located(*command: str) -> list[str]:
    """pydevd would take the project's folder docker/ for the program, and print a traceback."""
    return [shutil.which(command[0]) or command[0], *command[1:]]


def capture(*command: str, timeout: float | None = None, stdin: str = "") -> tuple[bool, str]:
    """Give success and the output, or failure and the error text."""
    timeout = timeout or timeouts.seconds("docker")
    try:
        done = subprocess.run(
            located(*command),
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
            start_new_session=True,  # Ctrl-C must not cut a clean-up short
        )
    except subprocess.TimeoutExpired:
        return False, f"no answer within {timeout:g} s"
    except OSError as error:
        return False, str(error)
    return (False, done.stderr.strip()) if done.returncode else (True, done.stdout.strip())


def with_progress(*command: str, env: dict[str, str] | None = None) -> tuple[bool, str]:
    """Show a long command's output as it comes. Give success and its last lines."""
    last: deque[str] = deque(maxlen=30)
    with subprocess.Popen(
        located(*command),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        env=env,
    ) as process:
        try:
            for line in process.stdout or ():
                sys.stderr.write(line)
                last.append(line)
        except BaseException:
            process.kill()
            raise
    return process.returncode == 0, "".join(last).strip()


def remove_compose_project(name: str) -> bool:
    ours = ("--all", "--quiet", "--filter", f"label={COMPOSE_LABEL}={name}")
    ok, text = capture("docker", "ps", *ours, timeout=timeouts.seconds("check"))
    if ok and text:
        ok, text = capture("docker", "rm", "--force", "--volumes", *text.split())
    if ok:
        ok, text = capture("docker", "volume", "ls", *ours[1:])
    if ok and text:  # with large files in them, that takes its time
        ok, text = capture(
            "docker", "volume", "rm", *text.split(), timeout=timeouts.seconds("start")
        )
    if ok:
        ok, text = capture("docker", "network", "rm", name)
        ok = ok or "no such network" in text.lower() or "not found" in text.lower()
    if not ok:
        diagnostics.note(f"Could not remove the containers of {name}", ChildProcessError(text))
    return ok
