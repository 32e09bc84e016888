"""The files that an install needs beside its list, and the passwords that lists may hold."""

import os
import re
from pathlib import Path

from tfsm.common.errors import UsageError
from tfsm.hook.protocol import secrets
from tfsm.project import job_files, requirements
from tfsm.project.schema import Settings

LIST = re.compile(
    r"(?i)(requirements|constraints)[^/]*(/[^/]*)?\.(txt|in)$"
    r"|(^|/)(pyproject\.toml|(uv|poetry|pdm)\.(lock|toml)|Pipfile(\.lock)?|pip\.(conf|ini))$"
)
ARCHIVES = (".whl", ".zip", ".gz")


def of(settings: Settings, lines: list[str]) -> dict[str, Path]:
    """By their paths from the list's folder. Git often ignores wheels, which pip still needs."""
    home, found = settings.requirements.parent, dict[str, Path]()
    for path in requirements.local_files(home, lines):
        inner = {"": home / path}
        if (home / path).is_dir():
            inner = {f.name: f for f in (home / path).iterdir() if f.suffix in ARCHIVES}
            inner |= job_files.of(home / path, settings).files
        found |= {(path / name).as_posix(): file for name, file in inner.items()}
    return found


def lists_among(files: dict[str, Path], settings: Settings) -> dict[str, Path]:
    """Those that name packages and indexes."""
    named = requirements.files_of(settings.requirements)
    return {n: file for n, file in files.items() if LIST.search(n) or file.resolve() in named}


def without_logins(text: str, variables: dict[str, str]) -> str:
    """pip fills in ${NAME}. `variables` gains what it needs for that, the user's own included."""
    used = re.findall(r"\$\{([A-Z0-9_]+)\}", text)
    variables |= {name: os.environ[name] for name in used if name in os.environ}
    for start, end in reversed(list(secrets.logins(text))):
        name = f"TFSM_LOGIN_{len(variables)}"
        variables[name] = re.sub(r"\$\{(\w+)\}", lambda v: os.getenv(v[1], v[0]), text[start:end])
        text = f"{text[:start]}${{{name}}}{text[end:]}"
    return text


def refuse_password(text: str, origin: Path) -> None:
    """A login to a database on localhost, in the settings of some tool, is none of an index."""
    for address in re.findall(r"https?://\S+", text):
        if secrets.spans(address.rstrip("\"',")):
            host = re.split(r"[/?]", address.partition("://")[2])[0].rpartition("@")[2]
            raise UsageError(
                f"{origin} has a password in an address of {host}, and would be uploaded. Write "
                "${INDEX_PASSWORD} in its place, which pip fills in, and name that variable under "
                "[secrets] in tfsm.toml."
            )
