"""Fetch the debugger that goes into the container, once for each IDE build."""

import os
import re
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tfsm.common import cache, not_pydevd, package_index
from tfsm.common.errors import TfsmError
from tfsm.hook.protocol import diagnostics, timeouts
from tfsm.hook.protocol.console import say
from tfsm.hook.protocol.diagnostics import swallowed
from tfsm.ide import installs
from tfsm.ide.installs import numbers
from tfsm.project.schema import Settings

DEFAULT_BUILD = "263.7307.50"
DEBUGPY = "1.8.23"
DOWNLOAD_SECONDS = timeouts.seconds("download")
# Published builds that cannot be imported: from the first, up to but not including the second.
BROKEN = [((251, 26927, 90), (251, 29188, 41)), ((252,), (252, 23892, 194))]


def wanted_build(settings: Settings) -> tuple[str, str]:
    """Give the build number, and where it came from."""
    if settings.pycharm_build:
        build = settings.pycharm_build.rpartition("-")[2]
        return re.sub(r"^20(\d\d)\.(\d).*", r"\1\2", build), "pycharm_build"
    if install := installs.find():
        return install.build, install.name
    return DEFAULT_BUILD, "the default, as no IDE was found"


def fetch(settings: Settings) -> Path:
    folder = cache.folder() / "debuggers"
    if settings.debugger == "debugpy":
        return cache.once(folder / f"debugpy-{DEBUGPY}", _fill_with_debugpy)
    build, _ = wanted_build(settings)
    try:
        return cache.once(folder / f"pydevd-{build}", lambda target: _fill(target, build))
    except TfsmError as error:
        diagnostics.note(f"Could not fetch pydevd-pycharm {build}", error)
        cached = [path.name.removeprefix("pydevd-") for path in folder.glob("pydevd-*")]
        if not cached:
            raise
    nearest = by_nearness(cached, build)[0]
    say(f"pydevd-pycharm {build} cannot be fetched, so the cached {nearest} is used.")
    return folder / f"pydevd-{nearest}"


def by_nearness(versions: Iterable[str], build: str) -> list[str]:
    """Nearest first. A build that names only its branch is near that branch's newest."""

    def padded(text: str) -> tuple[int, ...]:
        return (*numbers(text), 10**6, 10**6)[:3]

    def distance(version: str) -> list[int]:
        (branch, *rest), (wanted, *wanted_rest) = padded(version), padded(build)
        if branch != wanted:
            return [abs(branch - wanted), -branch, *(-n for n in rest)]
        return [0, *(abs(a - b) for a, b in zip(rest, wanted_rest, strict=True))]

    return sorted(versions, key=distance)


def candidates(published: Iterable[str], build: str) -> list[str]:
    usable = [
        version
        for version in published
        if re.fullmatch(r"\d+(\.\d+)+", version)
        and not any(low <= numbers(version) < high for low, high in BROKEN)
    ]
    return by_nearness(usable, build)[:3] + [v for v in usable if v == DEFAULT_BUILD]


def _fill(target: Path, build: str) -> None:
    from tfsm.common import archives  # slow to import, and few clicks come here

    try:
        files = {f.version: f for f in _published("pydevd-pycharm") if f.package_type == "sdist"}
        for version in candidates(files, build):
            say(f"Fetching pydevd-pycharm {version} for IDE build {build}.")
            with swallowed(f"unpack pydevd-pycharm {version}", *archives.DAMAGED):
                _download(files[version], target)
                if _can_be_imported(target):
                    return
            shutil.rmtree(target)
        raise TfsmError("No pydevd-pycharm near your IDE's works. Set pycharm_build in tfsm.toml.")
    except TfsmError as error:
        diagnostics.note(f"Could not fetch pydevd-pycharm {build}", error)
        install = installs.find()
        egg = install and install.own_debugger()
        if not egg:
            raise
        say(f"pydevd-pycharm cannot be fetched, so the IDE's own copy is used: {egg}")
        cache.discard(target)
        shutil.unpack_archive(egg, target, "zip")


def _fill_with_debugpy(target: Path) -> None:
    say(f"Fetching debugpy {DEBUGPY}.")
    for file in _published("debugpy"):
        if file.version == DEBUGPY and file.filename.endswith("-none-any.whl"):
            return _download(file, target)
    raise TfsmError(f"Your package index has no debugpy {DEBUGPY}. Ask for it to be added.")


def _published(project: str) -> list[Any]:
    try:
        with package_index.client() as index:
            files = index.get_project_page(project, timeout=DOWNLOAD_SECONDS).packages
    except Exception as error:  # the client's errors share no base class
        raise _unreachable(project, error) from None
    return [file for file in files if file.version and not file.is_yanked]


def _download(file: Any, target: Path) -> None:
    from tfsm.common import archives

    target.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target) as scratch, package_index.client() as index:
        archive = Path(scratch, "archive")
        try:
            index.download_package(
                file, archive, verify=bool(file.digests), timeout=DOWNLOAD_SECONDS
            )
        except Exception as error:
            raise _unreachable(file.project, error) from None
        if zipfile.is_zipfile(archive):
            shutil.unpack_archive(archive, target, "zip")
        else:
            archives.unpack_tar(archive, target, skip_levels=1)


def _can_be_imported(folder: Path) -> bool:
    environment = os.environ | {"PYTHONPATH": str(folder), "USE_LOW_IMPACT_MONITORING": ""}
    command = not_pydevd.command("pydevd_pycharm")
    done = subprocess.run(command, env=environment, capture_output=True, errors="replace")
    if done.returncode:
        diagnostics.note("Could not import a pydevd-pycharm", ImportError(done.stderr))
    return done.returncode == 0


def _unreachable(project: str, error: Exception) -> TfsmError:
    diagnostics.note(f"Could not reach {project} in the package index", error)
    # Only the kind is named: an index's address may hold a password.
    cause = getattr(error, "strerror", None) or type(error).__name__
    return TfsmError(
        f"Cannot fetch {project} from your package index ({cause}). Go online once, or check "
        'pip\'s index-url. "Debug without Docker" needs no download of it.'
    )
