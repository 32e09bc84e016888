"""Write a set of files into a project."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from tfsm.common.errors import UsageError


def write(project: Path, files: dict[str, bytes]) -> None:
    """In their order, and each whole or not at all."""
    for name in files:
        there = next(path for path in (project / name).parents if os.path.lexists(path))
        if not there.is_dir() or (project / name).is_dir():
            taken = project / name if there.is_dir() else there
            raise UsageError(f"{taken} is in the way of {name}. Rename it. Nothing was written.")
    for name, content in files.items():
        file = (project / name).resolve()  # a link stays one
        if file.is_file() and file.read_bytes() == content:
            continue
        file.parent.mkdir(parents=True, exist_ok=True)
        partial = file.with_name(f"{file.name}.partial")
        partial.write_bytes(content)
        if file.exists():
            shutil.copymode(file, partial)
        partial.replace(file)


def remove(project: Path, names: Iterable[str]) -> None:
    """With the folders that this leaves empty."""
    for file in (project / name for name in names):
        file.unlink()
        for folder in file.parents:
            if folder == project or {path.name for path in folder.iterdir()} - {"__pycache__"}:
                break
            shutil.rmtree(folder)
