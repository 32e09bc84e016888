"""Up to 0.3, tfsm/ held the tool's source. Keep what a user has changed of it, and remove it."""

import shutil
import time
from collections.abc import Iterable
from pathlib import Path

from tfsm.hook.protocol.console import say
from tfsm.hook.protocol.diagnostics import swallowed
from tfsm.project import delivered
from tfsm.scaffold import writing

BACKUP = "tfsm-backup"
OF_THE_OPENER = ("tfsm/__init__.py", "tfsm/__main__.py", delivered.COMMIT)
OF_THE_SOURCE = (".py", ".rej", ".txt", "Dockerfile")


def back_up(project: Path, names: Iterable[str]) -> str:
    """Give the folder."""
    folder = f"{BACKUP}/{time.strftime('%Y%m%d-%H%M%S')}/"
    writing.write(project, {folder + name: (project / name).read_bytes() for name in names})
    return folder


def finish_update(project: Path) -> None:
    """cruft removes every file of the old copy but those that were changed, and names none."""
    with swallowed("remove what is left of the old tfsm/", OSError):
        paths = (project / "tfsm").rglob("*")
        files = (file for file in paths if file.name.endswith(OF_THE_SOURCE))
        if names := {file.relative_to(project).as_posix() for file in files} - {*OF_THE_OPENER}:
            backup = back_up(project, names)
            writing.remove(project, names)
            say(
                f"The tool now runs from {delivered.ARCHIVE}, without your changes to "
                f"{', '.join(sorted(names))}. Your versions are in {backup}"
            )
        for folder in filter(Path.is_dir, (project / "tfsm").glob("[a-z]*")):
            if all(path.is_dir() or path.suffix == ".pyc" for path in folder.rglob("*")):
                shutil.rmtree(folder)
