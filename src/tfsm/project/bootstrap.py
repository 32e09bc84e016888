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
    if not (is_fit := _is_fit(environment)):
        move_into(environment)
    first()
    if is_fit or _is_fit(environment):
        return
    announce(what := "the tool's dependencies", environment)
    pins = packages.pins("tool", *["sdk"] * (not for_script))
    # A TensorFlow may need the versions that there are.
    packages.install_pins(what, packages.missing(pins) if tensorflows.is_present() else pins)
    packages.install(what, [line for line in environment.packages if not packages.is_met(line)])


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


def _is_fit(environment: Environment) -> bool:
    """Whether this Python will do in its place."""
    can_tell = importlib.util.find_spec("packaging") and not packages.unfinished().exists()
    is_supported = sys.version_info[:2] in PYTHONS
    return bool(is_supported and can_tell and all(map(packages.is_met, environment.packages)))
