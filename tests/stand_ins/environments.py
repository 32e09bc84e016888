"""The Python environments that tests run in. Each is filled from its lock in tests/locks/."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from tfsm.project.environments import ALWAYS, PROCESS

REPOSITORY = Path(__file__).resolve().parents[2]
TEMPLATE = REPOSITORY / "{{cookiecutter.project_slug}}"
TOOLS = REPOSITORY / ".tools"
BIN = Path(sys.executable).parent
LOCKS = REPOSITORY / "tests/locks"
SOURCE = REPOSITORY / "src/tfsm"
SHIPPED = SOURCE / "project/locks"

# Each TensorFlow that is tested, with its Python. 2.21 is that of AWS's image, and also runs the
# launcher, for the process target.
VERSIONS = {
    "2.12": ("3.9", ["tensorflow==2.12.*", "setuptools<80"]),
    "2.13": ("3.9", ["tensorflow==2.13.*", "setuptools<80"]),
    "2.15": ("3.9", ["tensorflow==2.15.*", "setuptools<80"]),
    "2.21": ("3.12", [*PROCESS, "tf-keras~=2.21.0", "debugpy", "pytest", *ALWAYS]),
    "newest": (None, ["tensorflow"]),
}


def install_python(version, prefix, *options):
    create = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge"]
    subprocess.run([*create, "--prefix", prefix, *options, f"python={version}", "pip"], check=True)


def base_python(version):
    """Without micromamba, uv finds or fetches that version."""
    if not (version and shutil.which("micromamba")):
        return version or sys.executable
    with FileLock(TOOLS / f"python-{version}.lock"):
        if not (TOOLS / f"python-{version}/bin/pip").exists():
            install_python(version, TOOLS / f"python-{version}")
    return TOOLS / f"python-{version}"


def python_with(tensorflow):
    """An interpreter with that TensorFlow: a key of VERSIONS."""
    folder, lock = TOOLS / f"tensorflow-{tensorflow}", LOCKS / f"tensorflow-{tensorflow}.txt"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    version = VERSIONS[tensorflow][0]
    ready, recipe = folder / "ready", repr((version, lock.read_text()))
    with FileLock(f"{folder}.lock"):
        if not (ready.exists() and ready.read_text() == recipe):
            create = [BIN / "uv", "venv", "--quiet", "--clear", "--no-project"]
            subprocess.run([*create, "--python", base_python(version), folder], check=True)
            install = [BIN / "uv", "pip", "install", "--quiet", "--python", python, "--no-deps"]
            subprocess.run([*install, "-r", lock], check=True)
            ready.write_text(recipe)
    return python


def make_environment(folder, version, *arguments):
    uv = [BIN / "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--no-project", "--python", version, folder], check=True)
    if arguments:
        subprocess.run([*uv, "pip", "install", "--python", folder, *arguments], check=True)
    return folder / BIN.name / os.path.basename(sys.executable)


def with_a_numpy_that_is_too_new(folder):
    locks = [f"-r{SHIPPED / name}.txt" for name in ("tool", "process")]
    python = make_environment(folder, base_python("3.12"), "--no-deps", *locks)
    subprocess.run([BIN / "uv", "-q", "pip", "install", "-p", python, "numpy==2.6.0"], check=True)
    return python
