"""Add the tool to an existing repository."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tfsm.common.errors import TfsmError, UsageError
from tfsm.hook.protocol.console import confirm, say
from tfsm.hook.protocol.diagnostics import swallowed
from tfsm.hook.protocol.job import SRC
from tfsm.project import entry, environments, job_names, pyproject, requirements, settings
from tfsm.project.settings import path_from
from tfsm.scaffold import adoption, home, render, writing
from tfsm.scaffold.survey import Repository

OTHERS_NAMED = 4


def run(project: Path, template: Path, flags: Mapping[str, Any]) -> int:
    if not 1024 <= (flags["port"] or 1024) <= 65535:
        raise UsageError("--port must be from 1024 to 65535.")
    repository = Repository.read(project)
    script, others = _script(repository, flags["script"], flags["source"])
    source = path_from(project, flags["source"]) if flags["source"] else repository.source(script)
    if not settings.is_inside(script, source):
        raise UsageError(f"{script} is outside the source folder, {source}. Fix --source.")
    listed = flags["requirements"] and path_from(project, flags["requirements"])
    listed = listed or repository.requirements(script, source)
    channels = _channels(repository, script, flags["data"])

    is_module = flags["script"] and not flags["script"].endswith(".py")
    module = flags["script"] if is_module else repository.module(script, source)
    values = {"script": module or _named(script, project), "source": _named(source, project)}
    values["job_prefix"] = job_names.plain(project.name)  # a clone's folder may have another name
    if listed and listed != source / requirements.FILE:
        values["requirements"] = _named(listed, project)
    answers = {"debug_port": flags["port"] and str(flags["port"]), "image": flags["image"]}
    generated = render.files(
        template, project, {name: text for name, text in answers.items() if text}
    )
    found = {name: place for name, place in channels.items() if place}
    files = adoption.files(project, home.commit(template), generated, values, found)

    also = ", ".join(_named(other, project) for other in others[:OTHERS_NAMED])
    data = (f"{name} = {place or 'no folder found'}" for name, place in channels.items())
    say(
        f"In {project}:\n"
        f"  --script        {values['script']}{f'  (or {also})' if also else ''}\n"
        f"  --source        {values['source']}\n"
        f"  --requirements  {_named(listed, project) if listed else 'none'}\n"
        f"  --data          {', '.join(data) or 'none'}"
    )
    if not (flags["yes"] or confirm("Add tfsm/, tfsm.toml and the IDEs' files for that?")):
        raise TfsmError(
            "Nothing was written. Correct it with those flags, answer y, or pass --yes."
        )
    writing.write(project, files)
    with swallowed("create the tool's environment", TfsmError, OSError):  # or the first run does
        environments.of(project).create()
    _warn_of_packaging(project)
    say(
        "Done. Open this folder in PyCharm or VS Code, set a breakpoint in "
        f"{_named(script, project)} and click Debug. In a terminal: python tfsm train"
    )
    return 0


def _script(
    repository: Repository, given: str | None, source: str | None
) -> tuple[Path, list[Path]]:
    """With those that it might have been."""
    root = repository.root
    folder = path_from(root, source or ".")
    if not folder.is_dir():
        raise UsageError(f"--source: there is no folder {source!r}. Fix the path.")
    if given:
        files = (path_from(start, given) for start in (root, folder))
        is_file = given.endswith(".py")
        script = (
            next(filter(Path.is_file, files), None) if is_file else entry.file_of(given, folder, [])
        )
        if not script:
            raise UsageError(
                f"--script: there is no Python file or module {given!r}. Fix the name."
            )
        return script, []
    if not (scripts := [file for file in repository.scripts() if file.is_relative_to(folder)]):
        raise UsageError(
            f"Found no training script in {folder}. Run this at the top of your repository, or "
            "name the script: tfsm init --script train.py"
        )
    return scripts[0], scripts[1:]


def _channels(repository: Repository, script: Path, given: Sequence[str] | None) -> dict[str, str]:
    root, found = repository.root, repository.channels(script)
    if given is None:
        return {name: _named(folder, root) if folder else "" for name, folder in found.items()}
    channels = {}
    for text in filter(None, given):
        named = re.fullmatch(r"([\w.-]+)=(.*)", text)
        name, place = named.groups() if named else (next(iter(found), "train"), text)
        if name in channels:
            raise UsageError(f"--data gives {name} twice. Name each, as in --data test=data/test")
        if not ("://" in place or path_from(root, place).is_dir()):
            raise UsageError(f"--data: there is no folder {place!r}. Fix the path.")
        channels[name] = place if "://" in place else _named(path_from(root, place), root)
    return channels


def _named(path: Path, project: Path) -> str:
    return (path.relative_to(project) if path.is_relative_to(project) else path).as_posix()


def _warn_of_packaging(project: Path) -> None:
    file = project / pyproject.FILE
    text = file.read_text(encoding="utf-8", errors="replace") if file.is_file() else ""
    is_setuptools = "[project]" in text and not re.search(
        r"build-backend\s*=\s*.(?!setupt)\w", text
    )
    finds_packages = not ((project / SRC).is_dir() or re.search(r"packages|py-modules", text))
    if is_setuptools and finds_packages and len(list(project.glob("*/__init__.py"))) == 2:
        say(
            "If you install this repository with pip, setuptools now finds two packages in it. "
            'Add exclude = ["tfsm*"] under [tool.setuptools.packages.find] in pyproject.toml.'
        )
