"""The local copy of an S3 channel, and the note of which version each of its files is."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock

from tfsm.common import cache
from tfsm.hook.protocol.diagnostics import swallowed

UNITS = {"day": 86400, "hour": 3600, "minute": 60}


class Copy:
    def __init__(self, folder: Path) -> None:
        self.folder, self._note = folder, folder.with_name(f".{folder.name}.json")

    def locked(self) -> BaseFileLock:
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(self._note.with_suffix(".lock"))

    def age(self) -> str:
        """Since it last matched S3."""
        moment = (self._note if self._note.exists() else self.folder).stat().st_mtime
        seconds = max(0, time.time() - moment)
        unit = next((unit for unit in UNITS if seconds >= UNITS[unit]), "minute")
        count = int(seconds / UNITS[unit])
        date = time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))
        return f"which is {count} {unit}{'s' * (count != 1)} old ({date})"

    def differences(self, versions: dict[str, str]) -> tuple[list[str], list[str]]:
        """The names to fetch, and those to remove. A file changed here is fetched again."""
        noted = {}
        if self._note.exists():
            with swallowed("read the note of an S3 copy", ValueError, TypeError):
                noted = dict(json.loads(self._note.read_bytes()))
        files = (Path(parent, n) for parent, _, names in os.walk(self.folder) for n in names)
        here = {file.relative_to(self.folder).as_posix() for file in files}
        new = [n for n, v in versions.items() if n not in here or noted.get(n) != self._stamp(n, v)]
        return new, sorted(here - versions.keys())

    @contextmanager
    def updated(self, versions: dict[str, str], new: list[str], gone: list[str]) -> Iterator[Path]:
        """Give a folder for the new files. The copy changes only once all of them have come."""
        partial = self._note.with_suffix(".partial")
        cache.discard(partial)
        partial.mkdir()
        try:
            yield partial
            for name in gone:
                self._remove(self.folder / name)
            if self.folder.exists():
                for name in new:
                    (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                    (partial / name).replace(self.folder / name)
            else:
                partial.rename(self.folder)
        finally:
            cache.discard(partial)
        stamps = {name: self._stamp(name, version) for name, version in versions.items()}
        self._note.write_text(json.dumps(stamps), encoding="utf-8")

    def _remove(self, file: Path) -> None:
        """With the folders that this empties: a script may take each one for a class."""
        file.unlink()
        for folder in file.parents:
            if folder == self.folder or any(folder.iterdir()):
                break
            folder.rmdir()

    def _stamp(self, name: str, version: str) -> str:
        details = (self.folder / name).lstat()
        return f"{version} {details.st_size} {details.st_mtime_ns}"
