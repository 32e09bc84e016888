"""Tell the folders that runs have left in output/ from the user's own."""

import re
from pathlib import Path

from tfsm.hook.protocol import diagnostics
from tfsm.project.runs import LOG

NAME = re.compile(r"[0-9]{8}-[0-9]{6}-[0-9a-f]{6}")  # date, time and id, in every release


def finished(project: Path) -> list[Path]:
    """Oldest first."""
    folders = [folder for folder in (project / "output").glob("*") if _is_a_run(folder)]
    return sorted(folders, key=lambda folder: (folder / LOG).stat().st_mtime)


def _is_a_run(folder: Path) -> bool:
    return (
        bool(NAME.fullmatch(folder.name))
        and not folder.is_symlink()
        and (folder / LOG).is_file()
        and any((folder / name).exists() for name in ("model", "data", diagnostics.FILE))
    )
