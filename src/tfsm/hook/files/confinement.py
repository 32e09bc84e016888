"""A replay with no container: the script runs in a copy, and may change nothing outside it."""

from __future__ import annotations

import atexit
import errno
import importlib.machinery
import os
import shlex
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..adapters import patches
from ..protocol import threads
from ..protocol.job import Job
from . import writes
from .writes import Change

USE_A_CONTAINER = "Replay in a container, where that is harmless."
STARTING = {"subprocess.Popen": 1, "os.posix_spawn": 1, "os.exec": 1, "os.spawn": 2, "os.system": 0}
CONNECTING = ("socket.connect", "socket.sendto", "socket.sendmsg")
# Libraries and scripts ask these about the machine.
ONLY_READING = ("nvidia-smi", "uname", "lscpu", "ldconfig", "git rev-parse", "git describe")


def in_copies(job: Job) -> Job:
    """The job as the script sees it. Its code keeps the real files' names, for breakpoints."""

    def moved(path: str, folders: dict[str, str]) -> str:
        inside = (folder for folder in folders if Path(path).is_relative_to(folder))
        folder = max(inside, key=len, default="")
        return str(Path(folders[folder], os.path.relpath(path, folder))) if folder else path

    def compile_(original: Any, loader: Any, data: Any, path: Any, /, *a: Any, **k: Any) -> Any:
        return original(loader, data, moved(os.fsdecode(path), originals), *a, **k)

    originals = {p: real for p, real in job.originals.items() if p not in job.channels.values()}
    places = {real: place for place, real in originals.items()}
    patches.wrap(importlib.machinery.SourceFileLoader, "source_to_code", compile_)
    libraries = [(name, moved(folder, places)) for name, folder in job.libraries]
    return replace(job, source=moved(job.source, places), libraries=libraries)


class Confinement:
    def __init__(self, folders: list[str], is_online: bool) -> None:
        self._folders = tuple(os.path.join(os.path.realpath(f), "") for f in [*folders, "/dev"])
        self._is_online, self._has_main_thread = is_online, False

    @contextmanager
    def applied(self) -> Iterator[None]:
        """The script's threads and libraries' exit handlers stay confined afterwards."""
        writes.listen(self._before_write)
        sys.addaudithook(self._audit)
        self._has_main_thread = True
        try:
            yield
        finally:
            self._has_main_thread = False
            atexit.register(setattr, self, "_has_main_thread", True)

    def _applies(self) -> bool:
        thread = threading.current_thread()
        if thread is threading.main_thread():
            return self._has_main_thread
        return not threads.is_unseen(thread)

    def _before_write(self, changes: dict[Change, str]) -> None:
        for change, path in changes.items() if self._applies() else ():
            real = os.path.realpath(path) if change is Change.CONTENT else writes.located(path)
            is_stream = path in (os.devnull, "/dev/stdout", "/dev/stderr")
            if "://" in path or not (is_stream or f"{real}{os.sep}".startswith(self._folders)):
                why = f"A replay may write only to its copy of the project. {USE_A_CONTAINER}"
                raise PermissionError(errno.EACCES, why, path)

    def _audit(self, event: str, arguments: Any, named: Any = (*STARTING, *CONNECTING)) -> None:
        if event not in named or not self._applies():
            return
        if event in STARTING:
            given = arguments[STARTING[event]]
            is_line = isinstance(given, (str, bytes))
            words = shlex.split(os.fsdecode(given)) if is_line else list(map(os.fsdecode, given))
            command = " ".join([os.path.basename(words[0]), *words[1:], ""])
            is_one = not set(command) & set(";&|>$`\n")
            if not (is_one and command.startswith(tuple(f"{each} " for each in ONLY_READING))):
                why = f"A replay may start no other program. {USE_A_CONTAINER}"
                raise PermissionError(errno.EACCES, why, words[0])
        elif arguments[0].family in (socket.AF_INET, socket.AF_INET6):
            is_a_pair = "socketpair" in sys._getframe(1).f_code.co_name  # as Windows makes one
            if not (self._is_online or is_a_pair):
                raise ConnectionRefusedError(errno.ECONNREFUSED, "A replay has no network")
