"""What the tool needs on this machine, and the environment that it keeps that in.

It imports only the standard library, as it is asked before anything is installed.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tfsm.common import STATE, not_pydevd
from tfsm.common.errors import TfsmError, UsageError

PYTHONS = [(3, 10), (3, 11), (3, 12), (3, 13)]
# A generated project's pyproject.toml repeats these, for `uv sync` and pip.
ALWAYS = [
    "backports.tarfile>=1.2; python_full_version < '3.11.4'",
    "boto3>=1.28",
    "filelock>=3.12",
    "matplotlib>=3.7",
    "numpy<2.6",  # TensorFlow cannot be imported with a later one
    "packaging>=23",
    "pip>=23",
    "platformdirs>=4",
    "psutil>=5.9",
    "pypi-simple>=1.5",
    "tomli>=2",
    "tqdm>=4.66",
]
SDK = ["sagemaker-train>=1.27,<2", "six>=1.16"]  # it imports six without asking for it
EXTRAS = {"process": "tensorflow~=2.21.0", "tensorboard": "tensorboard>=2.21"}


@dataclass(frozen=True)
class Environment:
    project: Path
    name: str  # its folder, from the project
    packages: list[str]

    @property
    def folder(self) -> Path:
        return self.project / self.name

    @property
    def python(self) -> Path:
        return self.folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

    @property
    def is_current(self) -> bool:
        return self.folder.exists() and self.folder.samefile(sys.prefix)

    def create(self) -> None:
        """Empty. This Python may be one that TensorFlow does not support."""
        others = (shutil.which(f"python3.{minor}") for _, minor in reversed(PYTHONS))
        pythons = [sys.executable] if sys.version_info[:2] in PYTHONS else filter(None, others)
        # Clearing drops what is left of an environment whose Python is gone.
        options = ["--without-pip", *["--clear"] * (self.folder / "pyvenv.cfg").exists()]
        error = None
        for python in pythons:
            command = not_pydevd.command("venv", *options, str(self.folder), python=python)
            command.insert(1, "-B")  # cruft would take caches for changes to the template
            done = subprocess.run(command, capture_output=True, errors="replace", text=True)
            if not done.returncode:
                return
            error = TfsmError(f"Could not create {self.name}: {done.stderr or done.stdout}".strip())
        raise error or self.unsupported()

    def unsupported(self) -> UsageError:
        return UsageError(
            f"TensorFlow and the SageMaker SDK need Python 3.10 to 3.13, and this is "
            f"{sys.version.split()[0]}: delete {self.name} and run tfsm with one of those."
        )


def of(project: Path, for_script: bool = False) -> Environment:
    """In a team's repository, .venv is theirs, and their pins must not meet those of the SDK."""
    if is_generated(project):
        return Environment(project, ".venv", ALWAYS + SDK * (not for_script))
    if for_script:
        return Environment(project, f"{STATE}/script-venv", ALWAYS)
    return Environment(project, f"{STATE}/venv", ALWAYS + SDK)


def is_generated(project: Path) -> bool:
    """Then its pyproject.toml describes the tool, and its .venv was made for that."""
    file = project / "pyproject.toml"
    declares_the_command = rb"""(?m)^\s*tfsm\s*=\s*["']tfsm\."""
    return file.is_file() and bool(re.search(declares_the_command, file.read_bytes()))
