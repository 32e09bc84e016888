"""A job that may still be running, on this machine or in the cloud, and what it can be asked."""

from pathlib import Path
from typing import Protocol

from tfsm.hook.protocol import status
from tfsm.hook.protocol.status import Status
from tfsm.project import records, runs


class Running(Protocol):
    name: str
    state: str  # as when it was opened, to follow its name in a sentence
    is_running: bool

    def statuses(self, is_fresh: bool) -> list[Status]:
        """One for each host that has told any."""

    def records(self) -> list[str]:
        """The names of their files."""

    def ask_for_record(self) -> None: ...

    def fetch(self, name: str) -> Path: ...

    def has_ended(self) -> bool: ...

    def last_lines(self) -> list[str]:
        """Of its log, for a job that tells no status."""


class LocalRun:
    def __init__(self, folder: Path, project: Path) -> None:
        self._folder, self._project = folder, project
        self.name, self.is_running = folder.name.lstrip("."), not self.has_ended()
        self.state = "is running" if self.is_running else "has ended"

    def statuses(self, is_fresh: bool) -> list[Status]:
        found = status.read(self._folder)
        if is_fresh and self.is_running and len(found) == 1:  # for the lines of all its threads
            return list(filter(None, [status.fresh(self._folder, found[0].host)]))
        return found

    def records(self) -> list[str]:
        return [file.name for file in records.files_in(self._folder)]

    def ask_for_record(self) -> None:
        for host in status.read(self._folder):
            status.request_file(self._folder, host.host, status.RECORD).touch()

    def fetch(self, name: str) -> Path:
        return next(file for file in records.files_in(self._folder) if file.name == name)

    def has_ended(self) -> bool:
        folder = self._folder.resolve()
        for run in (run for run in runs.recorded(self._project) if run.output.resolve() == folder):
            if not run.take_over():
                return False
            run.lock.release()
        return True

    def last_lines(self) -> list[str]:
        return []
