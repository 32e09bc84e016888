"""Make sure that the tool's own packages are installed, using the standard library alone.

An environment that already has everything is used as it is. Otherwise the command continues
in the tool's own environment, the only one that is ever installed into.
"""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tfsm.common.errors import UsageError
from tfsm.hook.protocol import tensorflows
from tfsm.hook.protocol.console import say
from tfsm.project import environments, packages
from tfsm.project.environments import PYTHONS, Environment


class Restart(Exception):
    """The command must start again: under another Python, with more variables, or as a script."""

    def __init__(
        self, python: Path, variables: Mapping[str, str] | None = None, script: Path | None = None
    ) -> None:
        self.python, self.variables, self.script = python, variables or {}, script


def ensure_dependencies(
    project: Path, for_script: bool, first: Callable[[], None] = lambda: None
) -> None:
    """`first` is called before any install, under the Python that the command stays with."""
    environment = environments.of(project, for_script)
    if not (is_fit := _is_fit(environment, for_script)):
        move_into(environment)
    first()
    if is_fit or _is_fit(environment, for_script):
        return
    lacks_ours = not _has(environment.packages)
    is_generated = environments.is_generated(project)
    what = f"the {'project' if is_generated else 'tool'}'s dependencies"
    announce(what, environment)
    pins = packages.pins("tool", *["sdk"] * (not for_script), *["starter"] * is_generated)
    moves_none = not lacks_ours or tensorflows.is_present()  # it may need the versions there are
    packages.install_pins(what, packages.missing(pins) if moves_none else pins)
    wanted = [*environment.packages, *declared(project, for_script)]
    packages.install(what, [line for line in wanted if "[" in line or not packages.is_met(line)])
    if is_generated and lacks_ours:
        _install_command(project, what)


def declared(project: Path, for_script: bool) -> list[str]:
    """The dependencies in a generated project's pyproject.toml, which its user may have changed."""
    if not environments.is_generated(project):
        return []
    lines = described(project)["project"]["dependencies"]
    not_needed = set(map(packages.name_of, environments.SDK * for_script))
    return [line for line in lines if packages.name_of(line) not in not_needed]


def described(project: Path) -> dict[str, Any]:
    import tomli

    try:
        table = tomli.loads((project / "pyproject.toml").read_text(encoding="utf-8-sig"))
        table["project"]["dependencies"]
    except (ValueError, KeyError) as error:
        raise UsageError(
            f"pyproject.toml: cannot read [project] dependencies ({error}). Restore it from git."
        ) from None
    return table


def announce(what: str, environment: Environment) -> None:
    say(f"Installing {what} into {environment.name}. Later runs skip this.")


def move_into(environment: Environment) -> None:
    if environment.is_current:
        if sys.version_info[:2] not in PYTHONS:
            raise environment.unsupported()
        return
    if not environment.python.exists():
        if sys.version_info[:2] in PYTHONS:  # or else it may end in a refusal
            say(f"Creating {environment.name}.")
        environment.create()
    elif not (environment.folder / "pyvenv.cfg").exists():
        raise UsageError(
            f"{environment.folder} is not a virtual environment. Delete it and try again."
        )
    os.environ[environments.USERS_TENSORFLOW] = environments.users_tensorflow(environment.project)
    # A new process would get a new session, and leave the toolbar acting on one that has ended.
    if not ("debugpy" in sys.modules and environment.enter()):
        raise Restart(environment.python)


def _is_fit(environment: Environment, for_script: bool) -> bool:
    """Whether this Python will do in its place."""
    has_ours = sys.version_info[:2] in PYTHONS and _has(environment.packages)
    return has_ours and all(map(packages.is_met, declared(environment.project, for_script)))


def _has(lines: list[str]) -> bool:
    can_tell = importlib.util.find_spec("packaging") and not packages.unfinished().exists()
    return bool(can_tell and all(map(packages.is_met, lines)))


def _install_command(project: Path, what: str) -> None:
    """`tfsm` in the environment. The lock has Hatchling, and no other build backend."""
    backend = described(project).get("build-system", {}).get("build-backend")
    locked = ["--no-build-isolation"] * (backend == "hatchling.build")
    packages.install(what, ["-e ."], "--no-deps", *locked, folder=project)
