"""Install packages into this Python: from the locks in locks/, or as the user has asked for them.

It imports only the standard library, as it runs before anything is installed.
"""

from __future__ import annotations

import importlib
import importlib.metadata
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from tfsm.common import not_pydevd
from tfsm.common.errors import TfsmError

LOCKS = Path(__file__).with_name("locks")


def unfinished() -> Path:
    """A mark. pip installs a lock in no order, so an install that was cut off can look whole."""
    return Path(sys.prefix, "tfsm-unfinished")


def name_of(line: str) -> str:
    return re.sub(r"[_.]", "-", re.split(r"[^\w.-]", line)[0]).lower()


def pins(*locks: str) -> list[str]:
    texts = ((LOCKS / f"{lock}.txt").read_text(encoding="utf-8") for lock in locks)
    return sorted({line for text in texts for line in text.splitlines() if name_of(line)})


def is_met(line: str) -> bool:
    """Never for a path, a URL or an option, as those cannot be checked."""
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        requirement = Requirement(line)
        if requirement.marker and not requirement.marker.evaluate():
            return True
        version = importlib.metadata.version(requirement.name)
    except (InvalidRequirement, importlib.metadata.PackageNotFoundError):
        return False
    return requirement.specifier.contains(version, prereleases=True)


def missing(lines: Iterable[str]) -> list[str]:
    """Those of which no version at all is installed."""
    return [n for n in lines if not any(importlib.metadata.distributions(name=name_of(n)))]


def install_pins(what: str, lines: Sequence[str]) -> None:
    """With no resolver, which would add what the SDK asks for and never needs here."""
    unfinished().touch()
    install(what, lines, "--no-deps")
    unfinished().unlink(missing_ok=True)


def install(what: str, lines: Sequence[str], *options: str, folder: Path | None = None) -> None:
    """The lines are those of a requirements.txt in `folder`."""
    if not lines:
        return
    with tempfile.TemporaryDirectory() as scratch:
        listed = Path(scratch, "requirements.txt")
        listed.write_text("\n".join(lines), encoding="utf-8")
        command = [*installer(Path(sys.executable)), *options, "-r", str(listed)]
        if subprocess.call(command, cwd=folder, stdout=sys.stderr):
            raise TfsmError(
                f"Could not install {what}. The lines above say why; fix that and retry."
            )
    importlib.invalidate_caches()


def installer(python: Path) -> list[str]:
    if uv := shutil.which("uv"):
        compiles = ["--compile-bytecode"] * ("UV_COMPILE_BYTECODE" not in os.environ)  # as pip does
        return [uv, "pip", "install", *compiles, "--python", str(python)]
    has_pip = python == Path(sys.executable) and importlib.util.find_spec("pip")
    if not has_pip and subprocess.call(
        not_pydevd.command("ensurepip", python=python), stdout=subprocess.DEVNULL
    ):
        raise TfsmError("This Python has no pip. Install python3-venv or uv, then try again.")
    return not_pydevd.command("pip", "install", "--disable-pip-version-check", python=python)
