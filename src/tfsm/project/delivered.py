"""What the template has delivered, by which an update tells the files that a user has changed."""

from __future__ import annotations

import fnmatch
import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tfsm.common.errors import UsageError
from tfsm.common.text import read_text

LIST, ARCHIVE, COMMIT = "tfsm/delivered.json", "tfsm/tfsm.zip", "tfsm/commit.txt"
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


def listing(files: dict[str, bytes], sample: str) -> bytes:
    ours = (name for name in sorted(files) if not is_among(name, (*USERS, LIST, COMMIT)))
    table = {"sample": sample, "files": {name: fingerprint(files[name]) for name in ours}}
    return json.dumps(table, indent=1).encode() + b"\n"


def fingerprints(project: Path) -> dict[str, str]:
    """Empty in a project of the first release. Those of 0.3 have the bare table."""
    table = _read(project)
    return dict(table.get("files", table))


def sample(project: Path) -> str:
    """The answer that the project was generated with. Empty if `tfsm init` has added the tool."""
    return str(_read(project).get("sample", "mnist" * packages_the_tool(project)))


def packages_the_tool(project: Path) -> bool:
    """Up to 0.3, a generated pyproject.toml described the tool."""
    file = project / "pyproject.toml"
    declares_the_command = rb"""(?m)^\s*tfsm\s*=\s*["']tfsm\."""
    return file.is_file() and bool(re.search(declares_the_command, file.read_bytes()))


def _read(project: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(read_text(project / LIST))) if (project / LIST).is_file() else {}
    except (ValueError, TypeError) as error:
        raise UsageError(f"Cannot read {LIST} ({error}). Restore it from git.") from None
