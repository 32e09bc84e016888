"""A cloud job's main process. It installs the requirements, and watches over the script.

The script runs in a child, since the kernel spares process 1 the signals that it does not handle,
and since a crash must leave someone to write the reason.
"""

from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import IO

from ..protocol import record, secrets, status, timeouts
from ..protocol.console import say
from ..protocol.diagnostics import swallowed
from ..protocol.job import INSTALLER, TOOL, Job
from . import endings, secrets_manager
from .relay import Relay

TAIL_BYTES = 8192
SHOWN_LINES = 5


class _Children:
    """One after the other. Their output passes through here, for its last lines."""

    def __init__(self, where: Callable[[], str]) -> None:
        self.is_stopped, self._where = False, where
        self._pid, self._tail = 0, b""
        signal.signal(signal.SIGTERM, lambda *_: self._stop())

    def run(self, *arguments: str, folder: str, **variables: str) -> int:
        child = subprocess.Popen(
            [sys.executable, "-u", *arguments],
            cwd=folder,
            env={**variables, **os.environ},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
        )
        self._pid, self._tail = child.pid, b""
        if self.is_stopped:
            self._stop()
        copier = threading.Thread(target=self._copy, args=(child.stdout,), daemon=True)
        copier.start()
        while (ended := os.wait())[0] != child.pid:  # orphans are process 1's to collect too
            continue
        self._pid, child.returncode = 0, os.waitstatus_to_exitcode(ended[1])
        copier.join(timeouts.seconds("stop"))  # a process that it left may hold the pipe
        return child.returncode

    def last_lines(self, start: str = "") -> str:
        lines = filter(str.strip, self._tail.decode(errors="replace").splitlines())
        return "\n".join([line for line in lines if line.startswith(start)][-SHOWN_LINES:])

    def _stop(self) -> None:
        self.is_stopped = True
        if self._pid:
            if where := self._where():
                self._show(f"tfsm: {where}\n".encode(errors="replace"))
            with swallowed("pass on SIGTERM", ProcessLookupError):
                os.kill(self._pid, signal.SIGTERM)

    def _copy(self, stream: IO[bytes]) -> None:
        for chunk in secrets.masked_output(iter(lambda: stream.read(TAIL_BYTES), b""), os.environ):
            self._tail = (self._tail + chunk)[-TAIL_BYTES:]
            self._show(chunk)

    @staticmethod
    def _show(chunk: bytes) -> None:
        """Past the buffer, whose lock a thread could still hold when Python ends."""
        while chunk:
            chunk = chunk[os.write(1, chunk) :]


def run(file: str) -> int:
    job = Job.from_json(Path(file).read_bytes())
    children = _Children(lambda: status.at_stop(Path(job.output_dir), _hosts(job)[0]))
    say(f"Starting {job.script}.")
    try:  # before pip, which may need one
        os.environ.update(secrets_manager.variables(Path(file).with_name(secrets.FILE)))
    except secrets_manager.Unreadable as error:
        say(str(error))
        endings.write_missing_reason(job, str(error), "")
        return 1
    if Path(job.source, "requirements.txt").exists():
        say("Installing requirements.txt.")
        quiet = {"PIP_QUIET": str(int(not job.verbose)), "PIP_ROOT_USER_ACTION": "ignore"}
        code = children.run(INSTALLER, "requirements.txt", folder=job.source, **quiet)
        if code and not children.is_stopped:
            errors = children.last_lines("ERROR") or children.last_lines()
            endings.write_missing_reason(job, "requirements.txt failed to install.", errors)
            return 1
    folder, (host, hosts) = Path(job.output_dir), _hosts(job)
    with Relay(job, host, hosts).running():
        code = children.run(f"{TOOL}/hook/__main__.py", "job", file, folder=job.source)
    if code and not children.is_stopped:
        how = f"{_how_it_ended(code)} {status.last_seen(folder, host)}".strip()
        if code < 0:
            say(how)
        endings.write_missing_reason(job, how, children.last_lines())
    if any(each.step for each in status.read(folder, host)):  # only that folder comes back
        with swallowed("keep the last status", OSError):
            shutil.copy(status.file_of(folder, host), folder / record.FOLDER)
    return 128 - code if code < 0 else code


def _hosts(job: Job) -> tuple[str, list[str]]:
    """This one, and all."""
    resources = json.loads(Path(job.input_dir, "config", "resourceconfig.json").read_bytes())
    return resources["current_host"], resources["hosts"]


def _how_it_ended(code: int) -> str:
    if code == -signal.SIGKILL:
        return "The script was killed (SIGKILL), which almost always means out of memory."
    if code < 0:
        return f"The script crashed with signal {-code} ({signal.strsignal(-code)})."
    return f"The script exited with status {code}."
