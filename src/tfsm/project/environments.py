"""What the tool needs on this machine, and the environment that it keeps that in.

It imports only the standard library, as it is asked before anything is installed.
"""

from __future__ import annotations

import os
import re
import shutil
import site
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tfsm.common import STATE, not_pydevd
from tfsm.common.errors import TfsmError, UsageError
from tfsm.hook.protocol import tensorflows
from tfsm.project import early, versions

PYTHONS = [(3, 10), (3, 11), (3, 12), (3, 13)]
# What will do in a Python of the user's. The tool installs the versions in locks/, which are made
# from these lists.
ALWAYS = [
    "backports.tarfile>=1.2; python_full_version < '3.11.4'",
    "boto3>=1.28",
    "filelock>=3.12",
    "matplotlib>=3.7",
    "packaging>=23",
    "pathspec>=1",
    "pip>=23",
    "platformdirs>=4",
    "poetry-core>=2",
    "psutil>=5.9",
    "tomli>=2",
    "tqdm>=4.66",
]
# For containers and the cloud. The SDK imports six without asking for it.
SDK = ["pypi-simple>=1.5", "sagemaker-train>=1.27,<2", "six>=1.16"]
PROCESS = ["tensorflow~=2.21.0", "numpy<2.6"]  # it cannot be imported with a later NumPy
TENSORBOARD = ["tensorboard>=2.21"]
SOURCES_FILE = "tfsm-sources.pth"  # shows an editor the image's TensorFlow and Keras
USERS_TENSORFLOW = "TFSM_USERS_TENSORFLOW"  # tells the environment that a command moves into


@dataclass(frozen=True)
class Environment:
    project: Path
    name: str  # its folder, from the project
    packages: list[str]
    newest_python: int = PYTHONS[-1][1]  # if there is a choice

    @property
    def folder(self) -> Path:
        return self.project / self.name

    @property
    def python(self) -> Path:
        return self.folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

    @property
    def is_current(self) -> bool:
        return self.folder.exists() and self.folder.samefile(sys.prefix)

    def site_folders(self) -> list[Path]:
        """None before it is created."""
        return [*self.folder.glob("lib/*/site-packages"), *self.folder.glob("Lib/site-packages")]

    def enter(self) -> bool:
        """Make this process one of that environment. It can if both have the same Python."""
        settings = (self.folder / "pyvenv.cfg").read_text(encoding="utf-8", errors="replace")
        home = re.search(r"(?m)^home = (.*)", settings)
        is_ours = home and Path(home[1]).resolve().is_relative_to(Path(sys.base_prefix).resolve())
        has_our_version = re.search(rf"(?m)^version\w* = 3\.{sys.version_info[1]}\b", settings)
        if not (is_ours and has_our_version):
            return False
        left = {*site.getsitepackages(), site.getusersitepackages()}
        start = next((n for n, entry in enumerate(sys.path) if entry in left), len(sys.path))
        behind = [entry for entry in sys.path[start:] if entry not in left]  # as from a .pth
        del sys.path[start:]
        sys.executable = str(self.python)
        sys.prefix = sys.exec_prefix = site.PREFIXES[0] = str(self.folder)
        site.PREFIXES[1:] = []
        site.addsitedir(str(self.site_folders()[0]))
        sys.path += behind
        return True

    def create(self) -> None:
        """Empty. This Python may be one that TensorFlow does not support."""
        minors = sorted((m for _, m in PYTHONS), key=lambda m: (m > self.newest_python, -m))
        pythons = list(filter(None, (shutil.which(f"python3.{minor}") for minor in minors)))
        if sys.version_info[:2] in PYTHONS:
            older = (shutil.which(f"python3.{m}") for m in minors if m <= self.newest_python)
            is_too_new = sys.version_info[1] > self.newest_python
            pythons = [*filter(None, older if is_too_new else ()), sys.executable]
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
    """A team's .venv is theirs, and neither their pins nor their TensorFlow may meet the SDK."""
    if for_script:
        named = versions.minor(early.setting("framework_version", project, {}))
        version = versions.VERSIONS[named if named in versions.VERSIONS else versions.DEFAULT]
        return Environment(project, f"{STATE}/script-venv", ALWAYS, version.newest_python)
    return Environment(project, f"{STATE}/venv", ALWAYS + SDK)


def users_tensorflow(project: Path) -> str:
    """That of the Python that the command was started with, unless it is one of the tool's."""
    if of(project).is_current or of(project, for_script=True).is_current:
        return os.environ.get(USERS_TENSORFLOW, "")
    return tensorflows.installed()
