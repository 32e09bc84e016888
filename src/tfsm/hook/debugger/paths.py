"""Translate between the IDE's paths and the container's."""

from __future__ import annotations

import functools
import os
import re
from importlib.machinery import PathFinder

from ..adapters import pydevd_session
from ..protocol.job import SOURCE_PACKAGES, Mappings, Paths


def install(paths: Paths) -> None:
    copies = _copies(paths.sources)
    inward = [*paths.to_container, *((local, inside) for inside, local in copies)]

    def to_container(path: str) -> str | None:
        if re.match(r"[A-Za-z]:|\\\\", path):
            path = path.replace("\\", "/")
        undone = translate(path, paths.outdated)
        found = translate(undone or path, inward)
        return os.path.realpath(_in_true_case(found)) if found else undone

    @functools.cache
    def to_ide(path: str) -> str | None:
        return translate(path, [*paths.to_ide, *copies])

    pydevd_session.map_paths(to_container, to_ide)


def translate(path: str, mappings: Mappings) -> str | None:
    """By the longest folder that holds it. On Windows, IDEs send paths in lower case."""
    parts, longest, result = path.split("/"), (0, False), None
    for folder, other in mappings:
        folder = folder.rstrip("/")
        depth = folder.count("/") + 1
        start = "/".join(parts[:depth])
        if start.lower() == folder.lower() and (depth, start == folder) > longest:
            longest, result = (depth, start == folder), "/".join([other, *parts[depth:]])
    return result


def _in_true_case(path: str) -> str:
    """A folder that is mounted from Windows takes any case, but the debugger compares text."""
    parent, name = os.path.split(path)
    if not name:
        return path
    parent = _in_true_case(parent)
    names = os.listdir(parent) if os.path.isdir(parent) and os.access(parent, os.R_OK) else []
    alike = (other for other in names if other.lower() == name.lower())
    return os.path.join(parent, name if name in names else next(alike, name))


def _copies(sources: str) -> Mappings:
    specs = filter(None, map(PathFinder.find_spec, SOURCE_PACKAGES if sources else ()))
    return [(os.path.dirname(s.origin), f"{sources}/{s.name}") for s in specs if s.origin]
