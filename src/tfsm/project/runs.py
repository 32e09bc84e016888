"""A run's name and folders, and the clearing of runs whose launcher was killed.

A run's launcher holds the lock .tfsm/runs/NAME.lock. Any other run there is a leftover.
"""

import json
import platform
import secrets
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from tfsm import __version__
from tfsm.common import STATE, interrupts
from tfsm.docker import client, roots_files
from tfsm.hook.protocol import diagnostics, timeouts
from tfsm.hook.protocol.diagnostics import swallowed
from tfsm.hook.protocol.job import SAVING

LOG, CHECKPOINTS = "log.txt", "checkpoints"  # in a run's folder
DIAGNOSTICS = Path(STATE, diagnostics.FILE)  # for what happens outside a run, or before it starts


class Run:
    def __init__(self, project: Path, name: str) -> None:
        self.project = project
        self.name = name  # also the name of its Compose project and its network
        self.scratch = project / STATE / "runs" / name
        self.uses_docker = self.scratch / "uses-docker"
        self.reservation = self.scratch / "reservation.json"
        self.lock = FileLock(f"{self.scratch}.lock", thread_local=False)
        self.output = project / "output" / name.removeprefix("tfsm-").replace("spare", ".spare")

    @classmethod
    def create(cls, project: Path, hidden: bool = False) -> "Run":
        """A hidden run's output folder gets its proper name when the run is closed."""
        label = "spare" if hidden else stamp(time.time())
        run = cls(project, f"tfsm-{label}-{secrets.token_hex(3)}")
        run.scratch.parent.mkdir(parents=True, exist_ok=True)
        run.lock.acquire()
        run.scratch.mkdir()
        for folder in (run.output / "model", run.output / "data"):
            folder.mkdir(parents=True)
        # Made here, so that it is the user's and not root's.
        system = f"{platform.system()} {platform.release()} {platform.machine()}"
        heading = f"# tfsm {__version__}, Python {platform.python_version()}, {system}\n"
        run.diagnostics.write_text(heading, encoding="utf-8")
        return run

    @property
    def diagnostics(self) -> Path:
        return self.output / diagnostics.FILE

    def take_over(self, timeout: float = 0) -> bool:
        """Become the owner, if no launcher is."""
        try:
            self.lock.acquire(timeout)
        except Timeout:
            return False
        if not self.scratch.exists():  # its owner has just closed it
            self._forget()
        return self.lock.is_locked

    def is_reserved(self) -> bool:
        if self.reservation.exists():
            with swallowed("read a spare's reservation", OSError, ValueError):
                return bool(json.loads(self.reservation.read_bytes())["until"] > time.time())
        return False

    def is_saving(self) -> bool:
        """Is the script still at its SIGTERM handler? It may outlast a launcher that was killed."""
        oldest = time.time() - timeouts.seconds("save") - timeouts.seconds("stop")
        for mark in self.output.glob(f"{SAVING}*"):
            with swallowed("read the mark of a host that has just ended", FileNotFoundError):
                if mark.stat().st_mtime > oldest:
                    return True
        return False

    def __enter__(self) -> "Run":
        diagnostics.write_to(self.diagnostics)
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.close()
        finally:  # the output folder may be gone, or have a new name
            kept = self.diagnostics.exists()
            diagnostics.write_to(self.diagnostics if kept else self.project / DIAGNOSTICS)

    def close(self) -> None:
        """Remove all but the output. While Docker cannot be reached, the record stays."""
        with interrupts.shielded():
            cleared = not self.uses_docker.exists() or client.remove_compose_project(self.name)
            for mark in self.output.glob(f"{SAVING}*"):
                mark.unlink(missing_ok=True)
            own = self.output / CHECKPOINTS
            if own.is_dir() and not ((self.output / LOG).exists() and any(own.iterdir())):
                shutil.rmtree(own, ignore_errors=True)  # empty, or only a copy for --resume
            if not (self.output / LOG).exists():  # the script never started
                with swallowed("remove the folder of a run that never started", OSError):
                    self._discard_output()
            elif self.output.name.startswith("."):
                ended = (self.output / LOG).stat().st_mtime
                name = f"{stamp(ended)}-{self.name.rpartition('-')[2]}"
                self.output = self.output.rename(self.output.with_name(name))
            if cleared:
                with swallowed("remove a run's scratch folder", OSError):
                    roots_files.delete(self.project, self.scratch)
                self._forget()
            self.lock.release()

    def _discard_output(self) -> None:
        if diagnostics.summaries(self.diagnostics):
            shutil.move(self.diagnostics, self.project / DIAGNOSTICS)
        self.diagnostics.unlink(missing_ok=True)
        for folder in (self.output / "model", self.output / "data", self.output):
            if folder.is_dir() and not any(folder.iterdir()):
                folder.rmdir()

    def _forget(self) -> None:
        self.lock.release()  # first, as Windows deletes no open file
        with swallowed("remove a run's lock", OSError):
            Path(self.lock.lock_file).unlink(missing_ok=True)


def recorded(project: Path) -> Iterator[Run]:
    for folder in sorted((project / STATE / "runs").glob("tfsm-*/")):
        if folder.is_dir():
            yield Run(project, folder.name)


def sweep(project: Path) -> int:
    """Clear the leftovers, and count them."""
    count = 0
    for run in recorded(project):
        if not (run.is_reserved() or run.is_saving()) and run.take_over():
            if run.is_reserved():  # since the first look
                run.lock.release()
            else:
                run.close()
                count += not run.scratch.exists()
    return count


def stamp(moment: float) -> str:
    return time.strftime("%Y%m%d-%H%M%S", time.localtime(moment))
