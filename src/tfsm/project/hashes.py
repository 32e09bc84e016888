"""The hashes of the user's code and configuration, by which a replay names what has changed."""

import hashlib
import os
from pathlib import Path

from tfsm.hook.protocol.diagnostics import swallowed
from tfsm.project import credential_files, tree
from tfsm.project.schema import Settings

SUFFIXES = (".py", ".yaml", ".yml", ".json", ".toml", ".gin", ".cfg", ".ini", "requirements.txt")
LARGEST_FILE = 2**20  # bytes


def of_sources(settings: Settings) -> dict[str, str]:
    """By each file's path from the project."""
    found, endings = {}, (*SUFFIXES, os.sep + settings.script.name)  # that may have no suffix
    folders = settings.source, *settings.libraries
    for folder, home in zip(folders, settings.code_folders, strict=True):
        names = tree.code_files(folder, settings)
        for file in map(Path, (name for name in names if name.endswith(endings))):
            with swallowed("hash a source file", OSError):
                is_private = file.name == "tfsm.toml" or credential_files.has_such_a_name(file)
                if file.stat().st_size <= LARGEST_FILE and not is_private:
                    text = file.read_bytes().removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
                    name = Path(home, file.relative_to(folder)).as_posix()
                    found[name] = hashlib.sha256(text).hexdigest()[:16]
    return found
