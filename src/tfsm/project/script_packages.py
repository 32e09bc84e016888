"""What a script needs on this machine: TensorFlow, its own requirements, and TensorBoard.

The lock comes first, and the user's requirements go on top, so they may move any version.
"""

import hashlib
import importlib.util
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from tfsm.common import not_pydevd
from tfsm.common.errors import TfsmError
from tfsm.hook.protocol import diagnostics, keras2, tensorflows
from tfsm.hook.protocol.console import say
from tfsm.project import bootstrap, environments, packages, pins, requirements, versions
from tfsm.project.environments import Environment
from tfsm.project.schema import Settings

CHECKED = "tfsm-checked"  # in an environment: the state in which nothing was left to do


def ensure(
    project: Path, file: Path, lines: list[str], needs_keras2: bool = False, version: str = ""
) -> None:
    """`lines` are those of `file`, and beat `version`, which is the setting."""
    version = "" if _tensorflows(lines) else version
    environment = environments.of(project, for_script=True)
    if not environment.is_current and _serves(lines, needs_keras2, version):
        return
    bootstrap.move_into(environment)
    bootstrap.ensure_dependencies(project, for_script=True)  # it may be empty
    theirs = environments.users_tensorflow(project)
    if version and versions.minor(_version(theirs)) != version:
        theirs = f"tensorflow=={versions.VERSIONS[version].release}"
    asked, checked = [*lines, theirs, str(needs_keras2)], environment.folder / CHECKED
    if not (checked.exists() and checked.read_text(encoding="ascii") == _state(environment, asked)):
        try:
            if _ensure_tensorflow(environment, lines, theirs) or not all(
                map(packages.is_met, lines)
            ):
                _install_requirements(environment, file, lines)
        except TfsmError as error:
            raise pins.explained(error, lines, file, sys.version_info[1]) from None
        if needs_keras2 and (wanted := keras2.requirement()):
            bootstrap.announce("tf-keras", environment)
            packages.install("tf-keras", [wanted], "--no-deps")
        checked.write_text(_state(environment, asked), encoding="ascii")
    used = _version(tensorflows.installed())
    if version and versions.minor(used) != version:
        say(
            f"framework_version is {version}, but this run uses TensorFlow {used}, as that could "
            f"not be installed on Python 3.{sys.version_info[1]}. Use a container, or install "
            f"Python 3.{environment.newest_python} and delete {environment.name}."
        )
    elif theirs and used != _version(theirs):
        say(
            f"Your Python has TensorFlow {_version(theirs)}, but this run uses {used} in "
            f"{environment.name}. To choose, name a version in {file.name}."
        )


def python_for(settings: Settings) -> Path | None:
    """The one that the process target uses, or None if that has to install first."""
    environment, lines = environments.of(settings.project, True), requirements.of(settings)
    if environment.is_current:  # there a path or an option may have been installed
        lines = [line for line in lines if line[0].isalnum() and "/" not in line]
    if _serves(lines, settings.keras2, "" if _tensorflows(lines) else settings.framework_version):
        return Path(sys.executable)
    is_filled = not environment.is_current and (environment.folder / CHECKED).exists()
    return environment.python if is_filled else None


def _serves(lines: Sequence[str], needs_keras2: bool, version: str) -> bool:
    if version not in ("", versions.minor(_version(tensorflows.installed()))):
        return False
    has_keras = not (needs_keras2 and keras2.requirement())
    return tensorflows.is_present() and has_keras and all(map(packages.is_met, lines))


def ensure_tensorboard(project: Path) -> None:
    if not tensorflows.is_present():  # Debugger V2 reads its files with it
        ensure(project, project / "requirements.txt", [])
    if not importlib.util.find_spec("tensorboard"):
        bootstrap.move_into(environment := environments.of(project, for_script=True))
        bootstrap.announce("TensorBoard", environment)
        packages.install_pins("TensorBoard", packages.missing(packages.pins("tensorboard")))
        # The resolver takes an older one if TensorFlow's versions call for that.
        packages.install("TensorBoard", ["tensorboard", tensorflows.installed()])


def try_import(python: Path) -> tuple[bool, str]:
    """Of TensorFlow, in a child. Give success, and the line that says how it went."""
    command = not_pydevd.command(tensorflows.__name__, python=python)
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    crashed = f"Importing TensorFlow ended {python} with status {done.returncode}. Use a container."
    return not done.returncode, (done.stdout.splitlines() or [crashed])[-1]


def _ensure_tensorflow(environment: Environment, lines: list[str], theirs: str) -> bool:
    """Say whether it had to. One that the requirements name is left for them to install."""
    had, locked = tensorflows.installed(), _tensorflows(packages.pins("process"))
    if had and theirs:  # two builds would share one folder
        theirs = f"{packages.name_of(had)}=={_version(theirs)}"
    named, fallback = _tensorflows(lines), [had] if had else locked
    wanted = named or ([theirs] if theirs else fallback)
    if tensorflows.is_present() and (named or theirs in ("", had)):
        works, line = try_import(Path(sys.executable))
        if works:
            return False
        say(f"{line.partition('. ')[0]}, so {environment.name} is mended.")
    bootstrap.announce("TensorFlow", environment)
    try:
        _install_tensorflow(wanted, is_named=bool(named))
    except TfsmError as error:
        if wanted != [theirs]:
            raise
        diagnostics.note(f"Could not install {theirs}", error)
        _install_tensorflow(fallback)
    return True


def _install_tensorflow(wanted: list[str], is_named: bool = False) -> None:
    lock = packages.pins("tool", "process")
    [locked] = _tensorflows(lock)
    if not all(_allows(line, _version(locked)) for line in _tensorflows(wanted)):
        lock = packages.pins("tool")
    packages.install_pins("TensorFlow", [pin for pin in lock if pin != locked])
    if not is_named:
        packages.install("TensorFlow", wanted + environments.ALWAYS)


def _install_requirements(environment: Environment, file: Path, lines: list[str]) -> None:
    what = f"the packages of {file.name}"
    if lines:
        bootstrap.announce(what, environment)
        # The tool's own must fit what is moved. With one hash, pip wants one on every line.
        ours = [] if any("--hash" in line for line in lines) else environments.ALWAYS
        anchored = [_anchored(line, file.parent) for line in lines]
        packages.install(what, anchored + ours, folder=file.parent)


def _state(environment: Environment, asked: list[str]) -> str:
    """It changes with what is asked for, what is installed, and the lock."""
    installed = (each.name for each in environment.site_folders()[0].glob("*.dist-info"))
    facts = [asked, sorted(installed), packages.pins("process")]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


def _tensorflows(lines: Sequence[str]) -> list[str]:
    return [line for line in lines if packages.name_of(line) in tensorflows.DISTRIBUTIONS]


def _version(pin: str) -> str:
    return pin.partition("==")[2]


def _allows(line: str, version: str) -> bool:
    try:
        return Requirement(line).specifier.contains(version)
    except InvalidRequirement:  # it has a hash, so its file is a lock of its own
        return False


def _anchored(line: str, folder: Path) -> str:
    """These two options name a path from the list's own folder."""
    named = re.fullmatch(r"(-[cf]|--constraint|--find-links)[\s=]*(.+)", line)
    is_local = named and (folder / named[2]).exists()
    return f"{named[1]} {(folder / named[2]).as_uri()}" if named and is_local else line
