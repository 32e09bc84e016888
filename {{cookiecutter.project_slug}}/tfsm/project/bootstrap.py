"""Make sure that what a command needs is installed, using the standard library alone.

An environment that already has everything is used as it is. Otherwise the command continues
in the tool's own environment, the only one that is ever installed into.
"""

from __future__ import annotations

import hashlib
import importlib
import importlib.metadata
import importlib.util
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from tfsm.common import not_pydevd
from tfsm.common.errors import TfsmError, UsageError
from tfsm.hook.shared import keras2
from tfsm.hook.shared.console import say
from tfsm.project import environments
from tfsm.project.environments import PYTHONS, Environment

EXTRA_MODULES = {"process": "tensorflow", "tensorboard": "tensorboard"}


class Restart(Exception):
    """The command must start again: under another Python, with more variables, or as a script."""

    def __init__(
        self, python: Path, variables: Mapping[str, str] | None = None, script: Path | None = None
    ) -> None:
        self.python, self.variables, self.script = python, variables or {}, script


def ensure_dependencies(
    project: Path, first: Callable[[], None] = lambda: None, for_script: bool = False
) -> None:
    """`first` is called before any install, under the Python that the command stays with."""
    environment = environments.of(project, for_script)
    if is_unfit := sys.version_info[:2] not in PYTHONS or unmet_dependencies(project, for_script):
        _move_into(environment)
    first()
    if is_unfit and environments.is_generated(project):
        wanted = ["-e", str(project), *environment.packages]
        _install(environment, "the project's dependencies", wanted)
    elif is_unfit:
        _install(environment, "the tool's dependencies", environment.packages)


def ensure_extra(project: Path, extra: str) -> None:
    """Any version will do, and any distribution: tensorflow-cpu serves as tensorflow."""
    if importlib.util.find_spec(EXTRA_MODULES[extra]) is None:
        is_generated = environments.is_generated(project)  # its user may have chosen the version
        wanted = ["-e", f"{project}[{extra}]"] if is_generated else [environments.EXTRAS[extra]]
        _install(environments.of(project, for_script=True), EXTRA_MODULES[extra], wanted)


def ensure_keras2(project: Path) -> None:
    if wanted := keras2.requirement():
        _install(environments.of(project, for_script=True), "tf-keras", ["--no-deps", wanted])


def ensure_requirements(project: Path, file: Path, lines: list[str]) -> None:
    """Paths, URLs and options cannot be checked, so a stamp records that they were installed."""
    digest = hashlib.sha256("\n".join(lines).encode()).hexdigest()
    stamp = Path(sys.prefix, f"tfsm-requirements-{digest[:16]}")
    if all(_is_met(line, unknown=stamp.exists()) for line in lines):
        return
    with tempfile.TemporaryDirectory() as scratch:
        listed = Path(scratch, "requirements.txt")
        listed.write_text("\n".join(_anchored(n, file.parent) for n in lines), encoding="utf-8")
        environment = environments.of(project, for_script=True)
        _install(environment, f"the packages of {file.name}", ["-r", str(listed)], file.parent)
    stamp.touch()


def unmet_dependencies(project: Path, for_script: bool = False) -> list[str]:
    for module in ("tomli", "packaging"):
        if importlib.util.find_spec(module) is None:
            return [module]
    import tomli

    lines = environments.of(project, for_script).packages
    try:
        if environments.is_generated(project):
            table = tomli.loads((project / "pyproject.toml").read_text(encoding="utf-8-sig"))
            lines = lines + table["project"]["dependencies"]
    except (ValueError, KeyError) as error:
        raise UsageError(
            f"pyproject.toml: cannot read [project] dependencies ({error}). Restore it from git."
        ) from None
    return [line for line in dict.fromkeys(lines) if not _is_met(line)]


def installer(python: Path) -> list[str]:
    if uv := shutil.which("uv"):
        return [uv, "pip", "install", "--compile-bytecode", "--python", str(python)]
    has_pip = python == Path(sys.executable) and importlib.util.find_spec("pip")
    if not has_pip and subprocess.call(
        not_pydevd.command("ensurepip", python=python), stdout=subprocess.DEVNULL
    ):
        raise TfsmError("This Python has no pip. Install python3-venv or uv, then try again.")
    return not_pydevd.command("pip", "install", "--disable-pip-version-check", python=python)


def _anchored(line: str, folder: Path) -> str:
    """These two options name a path from the list's own folder."""
    named = re.fullmatch(r"(-[cf]|--constraint|--find-links)[\s=]*(.+)", line)
    is_local = named and (folder / named[2]).exists()
    return f"{named[1]} {(folder / named[2]).as_uri()}" if named and is_local else line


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


def _install(
    environment: Environment, what: str, arguments: list[str], cwd: Path | None = None
) -> None:
    _move_into(environment)
    say(f"Installing {what} into {environment.name}. Later runs skip this.")
    if subprocess.call(installer(Path(sys.executable)) + arguments, cwd=cwd, stdout=sys.stderr):
        raise TfsmError(f"Could not install {what}. The lines above say why; fix that and retry.")
    importlib.invalidate_caches()


def _move_into(environment: Environment) -> None:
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
    raise Restart(environment.python)
