"""Fetch the newest tfsm from the template's home. A project's own copy has no template."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tfsm import __version__
from tfsm.common import PACKAGE, STARTED, STATE, interrupts
from tfsm.common.errors import TfsmError, UsageError
from tfsm.common.text import read_text
from tfsm.hook.protocol.console import say
from tfsm.project import delivered, packages
from tfsm.project.environments import Environment

HOME = "gh:org/tf-sm-debug"  # a team with its own copy of the template changes this line
ORIGIN = Path(STATE, "origin")  # not in git, as it may be a path on one machine
COMMIT = "COMMIT"  # in a wheel or a source archive, which has no git
CRUFT = ".cruft.json"
INSTALLED = PACKAGE.with_name("tfsm_template")
HOSTS = {"gh": "github.com", "gl": "gitlab.com", "bb": "bitbucket.org"}


def template() -> Path | None:
    """The one that came with this tfsm: in its wheel, or around it in a checkout."""
    if PACKAGE.parent.name == "src" and (PACKAGE.parents[1] / "cookiecutter.json").is_file():
        return PACKAGE.parents[1]
    return INSTALLED if INSTALLED.is_dir() else None


def commit(template: Path) -> str:
    """Empty if that is not known. It ends in -dirty if a file has been changed since."""
    if (template / COMMIT).is_file():
        return read_text(template / COMMIT).strip()
    if not ((template / ".git").exists() and shutil.which("git")):
        return ""
    describe = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    return subprocess.run(describe, cwd=template, capture_output=True, text=True).stdout.strip()


def version() -> str:
    noted = STARTED.parent / delivered.COMMIT
    folder = template()
    known = commit(folder) if folder else read_text(noted).strip() if noted.is_file() else ""
    return f"tfsm {__version__}" + f" (commit {known})" * bool(known)


def own_copy(project: Path) -> Path:
    """An installed tfsm leaves a project's runs to the version that the project has."""
    if not (project / "tfsm.toml").is_file():
        raise UsageError("There is no tfsm.toml here or above. `tfsm init` adds the tool.")
    if not (script := project / "tfsm" / "__main__.py").is_file():
        raise UsageError(f"{project} has no tfsm/. `tfsm update` brings it back.")
    return script


def hand_over(project: Path, source: str | None, arguments: Sequence[str]) -> int:
    source = source or source_of(project)
    say(f"Fetching tfsm from {source}.")
    with tempfile.TemporaryDirectory() as scratch:
        environment = Environment(Path(scratch), "venv", [])
        environment.create()
        install = [*packages.installer(environment.python), "--quiet", for_pip(source)]
        if subprocess.call(install, cwd=scratch, stdout=sys.stderr):
            raise TfsmError(
                f"Could not fetch tfsm from {source}. The lines above say why. To name another "
                "place, add --from with the template's git URL, its folder or a wheel."
            )
        script = environment.python.with_name("tfsm")
        variables = {name: text for name, text in os.environ.items() if name != "PYTHONPATH"}
        with interrupts.shielded():  # the child gets Ctrl-C as well
            return subprocess.call([script, *arguments], cwd=project, env=variables)


def for_pip(source: str) -> str:
    """From any spelling that cookiecutter takes."""
    if os.path.exists(source):
        return os.path.abspath(source)
    short, _, rest = source.partition(":")
    if short in HOSTS:
        return f"git+https://{HOSTS[short]}/{rest}"
    if re.fullmatch(r"[\w.-]+@[\w.-]+", short):
        return f"git+ssh://{short}/{rest.lstrip('/')}"
    if not rest.startswith("//"):  # pip would look for a stranger's package of that name
        raise UsageError(f"{source} is no git URL, folder or wheel. Name one with --from.")
    is_git = not source.startswith("git+") and not source.endswith((".whl", ".zip", ".tar.gz"))
    return "git+" * is_git + source


def cruft_state(project: Path) -> dict[str, Any]:
    if not (project / CRUFT).is_file():
        return {}
    try:
        return dict(json.loads(read_text(project / CRUFT)))
    except (ValueError, TypeError) as error:
        raise UsageError(f"Cannot read {CRUFT} ({error}). Restore it from git.") from None


def source_of(project: Path) -> str:
    state = cruft_state(project)
    origin = read_text(project / ORIGIN).strip() if (project / ORIGIN).is_file() else ""
    source = str(state.get("template") or origin or HOME)
    if not (branch := state.get("checkout")):
        return source
    return (
        f"{for_pip(Path(source).resolve().as_uri() if os.path.isdir(source) else source)}@{branch}"
    )
