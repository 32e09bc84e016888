"""The hashes of the user's code and configuration, by which a replay names what has changed."""

import hashlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

from tfsm.common import PACKAGE
from tfsm.hook.shared.diagnostics import swallowed
from tfsm.project.schema import Settings

SUFFIXES = (".py", ".yaml", ".yml", ".json", ".toml", ".gin", ".cfg", ".ini", "requirements.txt")
LARGEST_FILE = 2**20  # bytes
MOST_NAMES = 20_000  # in one folder of code: there may be data among it


def of_sources(settings: Settings) -> dict[str, str]:
    """By each file's path from the project."""
    found = {}
    folders = settings.source, *settings.libraries
    for folder, home in zip(folders, settings.code_folders, strict=True):
        names = itertools.islice(_walk(folder, settings), MOST_NAMES)
        for file in map(Path, (name for name in names if name.endswith(SUFFIXES))):
            with swallowed("hash a source file", OSError):
                if file.stat().st_size <= LARGEST_FILE and file.name != "tfsm.toml":
                    text = file.read_bytes().removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
                    name = Path(home, file.relative_to(folder)).as_posix()
                    found[name] = hashlib.sha256(text).hexdigest()[:16]
    return found


def _walk(folder: Path, settings: Settings) -> Iterator[str]:
    elsewhere = {PACKAGE, settings.project / "output", settings.checkpoints}
    elsewhere |= set(map(Path, settings.channels.values()))
    for parent, folders, files in os.walk(folder):
        inner = (Path(parent, name) for name in sorted(folders) if not name.startswith("."))
        folders[:] = [f.name for f in inner if not (f in elsewhere or (f / "pyvenv.cfg").exists())]
        yield from (os.path.join(parent, name) for name in sorted(files))
