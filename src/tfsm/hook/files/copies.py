"""Give the script copies of the user's folders, as SageMaker does.

A file is cloned if the file system can do that, or else copied while that stays quick. The rest
are links, which `links` replaces before a write.
"""

from __future__ import annotations

import ctypes
import os
import shutil
import stat
import sys
from collections.abc import Iterable

from ..protocol.diagnostics import swallowed

COPIED_BYTES = 256 * 2**20  # of one folder
LEAST_BYTES = 64 * 2**10  # a file takes as long as this, however small
OUR_FOLDER = ".tfsm"  # the copy may be in there
_FICLONE = 0x40049409


class Copier:
    def __init__(self, original: str, left_out: Iterable[str] = ()) -> None:
        self._original = original
        self._left_out = {os.path.join(original, *name.split("/")) for name in left_out}
        self._room, self._can_clone = COPIED_BYTES, sys.platform != "win32"
        self.linked = 0

    def fill(self, place: str) -> None:
        self._folder(self._original, place, frozenset([os.path.realpath(self._original)]))

    def _folder(self, folder: str, place: str, above: frozenset[str]) -> None:
        """Links are followed, as they are for an upload."""
        os.makedirs(place, exist_ok=True)
        entries = []
        with swallowed("read a folder for its copy", PermissionError):
            entries = list(os.scandir(folder))
        for entry in entries:
            copy = os.path.join(place, entry.name)
            if entry.path in self._left_out or entry.name == OUR_FOLDER:
                continue
            if entry.is_symlink() and not os.path.exists(entry):
                with swallowed("copy a broken link", OSError):  # it may lead into a later copy
                    os.symlink(os.readlink(entry), copy)
            elif entry.is_file():
                self._file(entry, copy)
            elif entry.is_dir() and (real := os.path.realpath(entry)) not in above:
                self._folder(entry.path, copy, above | {real})

    def _file(self, entry: os.DirEntry[str], copy: str) -> None:
        if self._can_clone:
            self._can_clone = clone(entry.path, copy)
            if self._can_clone:
                return
        is_code = entry.name.endswith(".py") or entry.name == "train"  # a debugger follows links
        if is_code or self._room >= LEAST_BYTES:
            size = max(entry.stat().st_size, LEAST_BYTES)
            if (is_code or size <= self._room) and os.access(entry, os.R_OK):
                self._room -= size
                duplicate(entry.path, copy)
                return
        # A hard link passes for a plain file. Windows allows the other kind only to developers.
        for link in (os.link, os.symlink):
            try:
                link(os.path.realpath(entry) if entry.is_symlink() else entry.path, copy)
            except OSError:
                continue
            self.linked += 1
            return
        duplicate(entry.path, copy)


def clone(original: str, copy: str) -> bool:
    """A copy that shares its blocks until either is written, as on APFS, Btrfs and XFS."""
    try:
        if sys.platform == "darwin":
            source = os.fsencode(os.path.realpath(original))
            if ctypes.CDLL(None).clonefile(source, os.fsencode(copy), 0):
                return False
        elif sys.platform == "linux":
            import fcntl

            with open(original, "rb") as source, open(copy, "xb") as target:
                fcntl.ioctl(target, _FICLONE, source.fileno())
        else:
            return False
    except OSError:
        if os.path.lexists(copy):
            os.remove(copy)
        return False
    _take_details(original, copy)
    return True


def duplicate(original: str, copy: str) -> None:
    shutil.copyfile(original, copy)
    _take_details(original, copy)


def _take_details(original: str, copy: str) -> None:
    """A download is writable, also where DVC or git-annex has locked the original."""
    details = os.stat(original)
    os.chmod(copy, stat.S_IMODE(details.st_mode) | stat.S_IWUSR)
    os.utime(copy, ns=(details.st_atime_ns, details.st_mtime_ns))
