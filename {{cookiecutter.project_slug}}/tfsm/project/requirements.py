"""Read the script's requirements, from a requirements.txt or a pyproject.toml."""

import re
import shutil
from pathlib import Path

from tfsm.common.errors import UsageError
from tfsm.common.text import read_text
from tfsm.hook.protocol.console import say_once
from tfsm.project import pyproject
from tfsm.project.schema import Settings

FILE = "requirements.txt"
ITSELF = re.compile(r"(?:(?:-e|--editable)[\s=]*)?(?:file:)?(\.[./]*)(?:\[(.*)\])?")


def of(settings: Settings) -> list[str]:
    """The project itself is never installed, as its code is at hand: only what it depends on."""
    file, lines = settings.requirements, []
    if file.suffix == ".toml":
        return pyproject.dependencies(file)
    for line in read(file):
        named = ITSELF.fullmatch(line)
        if not (named and (file.parent / named[1]).resolve() == settings.project.resolve()):
            lines.append(line)
        elif (described := settings.project / pyproject.FILE).is_file():
            lines += pyproject.dependencies(described, re.findall(r"[\w.-]+", named[2] or ""))
        else:
            say_once(f"{file.name}: `{line}` is left out. List what setup.py requires there too.")
    return lines


def read(file: Path, parents: tuple[Path, ...] = ()) -> list[str]:
    """Give its lines without comments, with `-r` files inlined."""
    if not parents and not file.exists():
        return []
    if file.resolve() in parents:
        raise UsageError(f"{file} includes itself. Remove that -r line.")
    lines = []
    for raw in read_text(file).replace("\\\n", " ").splitlines():
        line = re.sub(r"(^|\s)#.*", "", raw).strip()
        if included := re.fullmatch(r"(?:-r|--requirement)[\s=]*(?!https?:)(\S.*)", line):
            lines += read(file.parent / included[1], (*parents, file.resolve()))
        elif line:
            lines.append(line)
    return lines


def local_files(source: Path, lines: list[str]) -> list[Path]:
    """The wheels, folders and constraint files that the lines name, relative to `source`."""
    found = []
    for line in lines:
        option, name = re.findall(
            r"^(-[ecf]|--editable|--constraint|--find-links)?[\s=]*(.*)", line
        )[0]
        name = re.sub(r"\[.*\]$", "", name)
        if (option or re.search(r"^\.|/|\.(whl|zip|gz)$", name)) and (source / name).exists():
            path = (source / name).resolve()
            if not path.is_relative_to(source.resolve()):
                raise UsageError(
                    f"{FILE}: {name} is outside its folder, so SageMaker cannot see it. "
                    "Move it in, or list it under `libraries` in tfsm.toml."
                )
            found.append(path.relative_to(source.resolve()))
    return found


def copy(local: Path, target: Path) -> None:
    """One of `local_files`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if local.is_dir():
        shutil.copytree(local, target, dirs_exist_ok=True)
    else:
        shutil.copy(local, target)
