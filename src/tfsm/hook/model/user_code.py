"""Tell the user's files from libraries' and from ours."""

from __future__ import annotations

import functools
import os
import posixpath
from pathlib import PurePath

from ... import OPENER
from ..protocol.job import Job

_SOURCE = os.path.abspath(os.path.join(__file__, "..", "..", ".."))
OURS = [folder + os.sep for folder in (_SOURCE, OPENER) if folder]
_homes: dict[str, str] = {}  # each folder of the user's code, and its name in the project


def locate(*jobs: Job) -> None:
    """A later one is the same job in a copy."""
    _homes.clear()
    for job in reversed(jobs):  # a copy may be inside its original
        _homes.update(zip(job.folders, [*job.homes, *["."] * len(job.folders)]))
    is_users.cache_clear()


@functools.cache
def canonical(path: str) -> str:
    """One spelling for a file. Debuggers fold letter case on some systems, so we always do."""
    return os.path.realpath(path).lower()


@functools.cache
def is_ours(filename: str) -> bool:
    return canonical(filename).startswith(tuple(canonical(folder) + os.sep for folder in OURS))


@functools.cache
def is_users(filename: str) -> bool:
    path = canonical(filename)
    folders = tuple(os.path.join(canonical(folder), "") for folder in _homes)
    library = filename.startswith("<") or "site-packages" in path or is_ours(filename)
    return path.startswith(folders) and not library


def in_project(file: str) -> str:
    path = PurePath(os.path.realpath(file))
    for folder, home in _homes.items():
        if path.is_relative_to(root := os.path.realpath(folder)):
            return posixpath.normpath(f"{home}/{path.relative_to(root).as_posix()}")
    return path.as_posix()


def from_project(name: str) -> list[str]:
    """The files here that may have this name in the project."""
    paths = (os.path.join(folder, posixpath.relpath(name, home)) for folder, home in _homes.items())
    return [path for path in paths if os.path.isfile(path) and in_project(path) == name]


def short(file: str, line: int) -> str:
    """How our messages name a line."""
    return f"{os.path.basename(file)}:{line}"
