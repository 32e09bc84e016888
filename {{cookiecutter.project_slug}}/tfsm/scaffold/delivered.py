"""What the template has delivered, by which an update tells the files that a user has changed."""

from __future__ import annotations

import fnmatch
import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path

FOLDER = "{{cookiecutter.project_slug}}"
LIST = "tfsm/delivered.json"
MAPPED = (".run/Debug Server.run.xml", ".run/Attach to debugpy.run.xml")
# Once generated, these are the user's. The last two hold the port and the mappings.
USERS = (".idea", ".venv", "README.md", "data", "tests", "tfsm.toml", "training", *MAPPED)
ANSWERS = re.compile(rb'<module name="[^"]*"|\A\[project\]\nname = .*')


def fingerprint(content: bytes) -> str:
    """The same for every project's name, and however an editor or git has saved the file."""
    plain = content.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").rstrip()
    return hashlib.sha256(ANSWERS.sub(b"", plain)).hexdigest()[:12]


def is_among(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch.fnmatchcase(f"{name}/", f"{each.rstrip('/')}/*") for each in patterns)


def read_folder(folder: Path, like: Path | None = None) -> dict[str, bytes]:
    """With `like`, only the files that it has too."""
    names = (file.relative_to(like or folder) for file in (like or folder).rglob("*"))
    files = {name.as_posix(): folder / name for name in names}
    leftover = re.compile(r"(^|/)(__pycache__|\.\w+_cache|\.DS_Store|\.venv|\.tfsm)(/|$)")
    return {
        name: file.read_bytes()
        for name, file in sorted(files.items())
        if file.is_file() and not leftover.search(name)
    }


def listing(files: dict[str, bytes]) -> bytes:
    ours = (name for name in files if not is_among(name, (*USERS, LIST)))
    return json.dumps({name: fingerprint(files[name]) for name in ours}, indent=1).encode() + b"\n"
