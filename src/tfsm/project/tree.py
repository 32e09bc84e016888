"""Walk the user's code, which may be a whole repository, with its data and environments."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from tfsm.project import outputs
from tfsm.project.schema import Settings

MOST_NAMES = 20_000  # in one folder of code: there may be data among it


def is_foreign(folder: Path) -> bool:
    """It is a tool's, and holds neither the user's code nor their data."""
    return (
        folder.name.startswith(".")
        or folder.name in ("__pycache__", "node_modules")
        or bool(outputs.NAME.fullmatch(folder.name))
        or is_environment(folder)
    )


def is_environment(folder: Path) -> bool:
    return os.path.exists(folder / "pyvenv.cfg") or os.path.exists(folder / "conda-meta")


def code_files(folder: Path, settings: Settings) -> Iterator[str]:
    elsewhere = {settings.project / "tfsm", settings.checkpoints}
    elsewhere |= set(map(Path, settings.channels.values()))
    return itertools.islice(files(folder, elsewhere), MOST_NAMES)


def files(folder: Path, elsewhere: set[Path | None]) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        inner = (Path(parent, name) for name in sorted(folders))
        folders[:] = [f.name for f in inner if not (f in elsewhere or is_foreign(f))]
        yield from (os.path.join(parent, name) for name in sorted(names))
