"""Make sure that what a command needs is installed, using the standard library alone.

An environment that already has everything is used as it is. Otherwise the command continues
in the project's .venv, the only environment that is ever installed into.
"""

from __future__ import annotations

import hashlib
import importlib
import importlib.metadata
import importlib.util
import os
import shutil
import subprocess
import sys
import venv
from collections.abc import Callable
from pathlib import Path

from tfsm.common import not_pydevd
from tfsm.common.errors import TfsmError, UsageError
from tfsm.hook.shared.console import say

PYTHONS = [(3, 10), (3, 11), (3, 12), (3, 13)]
EXTRA_MODULES = {"process": "tensorflow", "tensorboard": "tensorboard"}


class Restart(Exception):
    """The command must start again under another interpreter."""

    def __init__(self, python: Path) -> None:
        self.python = python


def ensure_dependencies(project: Path, first: Callable[[], None] = lambda: None) -> None:
    """`first` is called before any install, under the Python that the command stays with."""
    if is_unfit := sys.version_info[:2] not in PYTHONS or unmet_dependencies(project):
        _move_into(project / ".venv")
    first()
    if is_unfit:
        _install(project, "the project's dependencies", ["-e", str(project)])


def ensure_extra(project: Path, extra: str) -> None:
    """Any version will do, and any distribution: tensorflow-cpu serves as tensorflow."""
    if importlib.util.find_spec(EXTRA_MODULES[extra]) is None:
        _install(project, EXTRA_MODULES[extra], ["-e", f"{project}[{extra}]"])


def ensure_requirements(project: Path, file: Path, lines: list[str]) -> None:
    """Paths, URLs and options cannot be checked, so a stamp records that they were installed."""
    digest = hashlib.sha256("\n".join(lines).encode()).hexdigest()
    stamp = Path(sys.prefix, f"tfsm-requirements-{digest[:16]}")
    if not all(_is_met(line, unknown=stamp.exists()) for line in lines):
        _install(project, file.name, ["-r", str(file)], cwd=file.parent)
        stamp.touch()


def unmet_dependencies(project: Path) -> list[str]:
    for module in ("tomli", "packaging"):
        if importlib.util.find_spec(module) is None:
            return [module]
    import tomli

    try:
        table = tomli.loads((project / "pyproject.toml").read_text(encoding="utf-8-sig"))
        return [line for line in table["project"]["dependencies"] if not _is_met(line)]
    except (OSError, ValueError, KeyError) as error:
        raise UsageError(
            f"pyproject.toml: cannot read [project] dependencies ({error}). Restore it from git."
        ) from None


def _is_met(line: str, unknown: bool = False) -> bool:
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        requirement = Requirement(line)
        if requirement.marker and not requirement.marker.evaluate():
            return True
        version = importlib.metadata.version(requirement.name)
    except InvalidRequirement:
        return unknown
    except importlib.metadata.PackageNotFoundError:
        return False
    return requirement.specifier.contains(version, prereleases=True)


def _install(project: Path, what: str, arguments: list[str], cwd: Path | None = None) -> None:
    _move_into(project / ".venv")
    say(f"Installing {what} into .venv. Later runs skip this.")
    if uv := shutil.which("uv"):
        installer = [uv, "pip", "install", "--compile-bytecode", "--python", sys.executable]
    else:
        if importlib.util.find_spec("pip") is None and subprocess.call(
            not_pydevd.command("ensurepip"), stdout=subprocess.DEVNULL
        ):
            raise TfsmError("This Python has no pip. Install python3-venv or uv, then try again.")
        installer = not_pydevd.command("pip", "install", "--disable-pip-version-check")
    if subprocess.call(installer + arguments, cwd=cwd, stdout=sys.stderr):
        raise TfsmError(f"Could not install {what}. The lines above say why; fix that and retry.")
    importlib.invalidate_caches()


def _move_into(environment: Path) -> None:
    inside = environment.exists() and environment.samefile(sys.prefix)
    python = environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if inside or not python.exists():
        if sys.version_info[:2] not in PYTHONS:
            raise UsageError(
                f"TensorFlow and the SageMaker SDK need Python 3.10 to 3.13, and this is "
                f"{sys.version.split()[0]}: delete .venv and run tfsm with one of those."
            )
        if inside:
            return
        say("Creating .venv.")
        # Clearing drops what is left of an environment whose Python is gone.
        stale = (environment / "pyvenv.cfg").exists()
        venv.create(environment, clear=stale, symlinks=os.name != "nt")
    elif not (environment / "pyvenv.cfg").exists():
        raise UsageError(f"{environment} is not a virtual environment. Delete it and try again.")
    raise Restart(python)
