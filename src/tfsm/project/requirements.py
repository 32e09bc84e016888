"""Read the script's requirements, from a requirements.txt or a pyproject.toml."""

import json
import os
import re
from pathlib import Path

from tfsm.common.errors import UsageError
from tfsm.hook.protocol.console import say_once
from tfsm.project import pyproject
from tfsm.project.schema import Settings

FILE = "requirements.txt"
ITSELF = re.compile(r"(?:(?:-e|--editable)[\s=]*)?(?:file:)?(\.[./]*)(?:\[(.*)\])?")


def of(settings: Settings) -> list[str]:
    return of_file(settings.requirements, settings.project)


def of_file(file: Path, project: Path) -> list[str]:
    """The project itself is never installed, as its code is at hand: only what it depends on."""
    lines = []
    if file.suffix == ".toml":
        return pyproject.dependencies(file)
    for line in read(file):
        named = ITSELF.fullmatch(line)
        if not (named and (file.parent / named[1]).resolve() == project.resolve()):
            lines.append(line)
        elif (described := project / pyproject.FILE).is_file():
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
    for raw in text_of(file).replace("\\\n", " ").splitlines():
        line = re.sub(r"(^|\s)#.*", "", raw).strip()
        if included := re.fullmatch(r"(?:-r|--requirement)[\s=]*(?!https?:)(\S.*)", line):
            lines += read(file.parent / included[1], (*parents, file.resolve()))
        elif line:
            lines.append(line)
    return lines


def text_of(file: Path) -> str:
    """Also in UTF-16, which `pip freeze >` writes in PowerShell, and which pip reads."""
    try:
        content = file.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}. Restore it.") from None
    return content.decode(json.detect_encoding(content), "replace").replace("\r\n", "\n")


def files_of(file: Path) -> list[Path]:
    """The list, and those that it names with -r or -c, with their links resolved."""
    found = [file.resolve()] if file.is_file() else []
    for each in found:  # which grows
        for name in re.findall(
            r"(?m)^\s*(?:-[rc]|--requirement|--constraint)[ =]*(\S+)", text_of(each)
        ):
            if os.path.isfile(named := each.parent / name) and named.resolve() not in found:
                found.append(named.resolve())
    return found


def local_files(source: Path, lines: list[str]) -> list[Path]:
    """The wheels, folders and constraint files that the lines name, relative to `source`."""
    found = []
    for line in lines:
        option, name = re.findall(
            r"^(-[ecf]|--editable|--constraint|--find-links)?[\s=]*(.*)", line
        )[0]
        name = re.sub(r"(\[.*\])?(\s*;\s.*)?$", "", name, count=1)
        if (option or re.search(r"^\.|/|\.(whl|zip|gz)$", name)) and os.path.exists(source / name):
            path = (source / name).resolve()
            if not path.is_relative_to(source.resolve()):
                raise UsageError(
                    f"{FILE}: {name} is outside its folder, so SageMaker cannot see it. "
                    "Move it in, or list it under `libraries` in tfsm.toml."
                )
            found.append(path.relative_to(source.resolve()))
    return found
