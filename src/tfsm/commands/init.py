"""Add the tool to an existing repository."""

import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfsm.common.errors import TfsmError, UsageError
from tfsm.docker import checks
from tfsm.hook.protocol.console import confirm, say
from tfsm.hook.protocol.diagnostics import swallowed
from tfsm.hook.protocol.job import SRC
from tfsm.project import environments, obstacles, pyproject, settings
from tfsm.project.settings import named
from tfsm.scaffold import adoption, home, proposal, render, writing
from tfsm.scaffold.proposal import Proposal
from tfsm.scaffold.survey import Repository
from tfsm.scaffold.takeover import Takeover

OTHERS_NAMED = 4
SHOWN_AS_FLAGS = {"script", "source", "requirements", "channels", "job_prefix"}


def run(project: Path, template: Path, flags: Mapping[str, Any]) -> int:
    if not 1024 <= (flags["port"] or 1024) <= 65535:
        raise UsageError("--port must be from 1024 to 65535.")
    repository = Repository.read(project)
    launcher = _choose(repository, flags)
    found = proposal.make(repository, launcher, flags)
    answers = {"debug_port": str(flags["port"])} if flags["port"] else {}
    generated = render.files(template, project, answers)
    files = adoption.files(project, home.commit(template), generated, found.values)
    loaded = settings.load(project, text=files[settings.FILE].decode(), require_data=False)
    problems = [text for texts in obstacles.of_any_kind(loaded).values() for text in texts]
    problems += found.problems

    _show(project, found, launcher)
    if not (flags["yes"] or confirm("Add tfsm/, tfsm.toml and the IDEs' files for that?")):
        raise TfsmError(
            "Nothing was written. Correct it with those flags, answer y, or pass --yes."
        )
    writing.write(project, files)
    with swallowed("create the tool's environment", TfsmError, OSError):  # or the first run does
        environments.of(project).create()
    _warn_of_packaging(project)
    problems += [f"{c.finding} {c.fix}" for c in checks.run_all(timeout=3) if c.fix]
    if problems:
        say(_listed("tfsm is added, but a run needs this first:", problems))
        say("`python tfsm doctor` checks it again.")
    else:
        say(
            "Done. Open this folder in PyCharm or VS Code, set a breakpoint in "
            f"{named(found.script, project)} and click Debug. In a terminal: python tfsm train"
        )
    return 0


def _choose(repository: Repository, flags: Mapping[str, Any]) -> Takeover | None:
    found, root = repository.launchers, repository.root
    if script := flags["script"]:
        paths = [settings.path_from(root / start, script) for start in ("", flags["source"] or "")]
        found = [each for each in found if (each.script or repository.container[1]) in paths]
    rows = [
        f"{number}  {each.place}" + (f" starts {named(each.script, root)}" if each.script else "")
        for number, each in enumerate(found, 1)
    ]
    number = flags["launcher"]
    if not number and found[1:]:
        say(_listed("There are several launchers:", rows))
        if flags["yes"]:
            say("--yes takes the first. --launcher NUMBER takes another.")
        else:
            print("tfsm: Which one? Type its number: ", end="", file=sys.stderr, flush=True)
            answer = sys.stdin.readline().strip()
            if not (answer.isdecimal() and (number := int(answer))):
                raise TfsmError("Nothing was written. Type a number, or pass --launcher NUMBER.")
    if number and number > len(found):
        raise UsageError(_listed(f"There is no launcher {number}. Found {len(found)}:", rows))
    return found[(number or 1) - 1] if found else None


def _show(project: Path, found: Proposal, launcher: Takeover | None) -> None:
    also = ", ".join(named(other, project) for other in found.others[:OTHERS_NAMED])
    data = (f"{name} = {place or 'no folder found'}" for name, place in found.channels.items())
    rows = [
        f"--script        {found.values['script']}{f'  (or {also})' if also else ''}",
        f"--source        {found.values['source']}",
        f"--requirements  {named(found.requirements, project) if found.requirements else 'none'}",
        f"--data          {', '.join(data) or 'none'}",
    ]
    for name, value in found.values.items():
        if name not in SHOWN_AS_FLAGS and value:
            shown = ", ".join(value) if isinstance(value, (dict, list)) else str(value)
            rows.append(f"{name.ljust(15)} {'true' if value is True else shown}")
    say(_listed(f"In {project}{f', from {launcher.place}' if launcher else ''}:", rows))
    if found.notes:
        say(_listed(f"To check in {settings.FILE}:", found.notes))


def _listed(heading: str, rows: list[str]) -> str:
    return "\n  ".join([heading, *rows])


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
