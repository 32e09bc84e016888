"""The Python environments that tests run in. As a script, it fills the current one."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
TEMPLATE = REPOSITORY / "{{cookiecutter.project_slug}}"
TOOLS = REPOSITORY / ".tools"
BIN = Path(sys.executable).parent

TENSORFLOW = "tensorflow-cpu" if platform.machine() in ("x86_64", "AMD64") else "tensorflow"
# Each TensorFlow that is tested, with its Python: the hook's oldest, and that of AWS's image.
VERSIONS = {
    "2.15": ("3.9", [f"{TENSORFLOW}==2.15.1", "setuptools<80"]),
    "2.21": ("3.12", ["--override", "-", f"{TENSORFLOW}~=2.21.0", "tf-keras~=2.21.0"]),
    "newest": (None, [TENSORFLOW, "numpy<2.6"]),
}
SDK = "sagemaker-train"


def project_dependencies():
    import tomli

    text = (TEMPLATE / "pyproject.toml").read_text(encoding="utf-8")
    return tomli.loads(text)["project"]["dependencies"]


def install_python(version, prefix, *options):
    create = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge"]
    subprocess.run([*create, "--prefix", prefix, *options, f"python={version}", "pip"], check=True)


def base_python(version):
    """Without micromamba, uv finds or fetches that version."""
    if not (version and shutil.which("micromamba")):
        return version or sys.executable
    install_python(version, TOOLS / f"python-{version}")
    return TOOLS / f"python-{version}"


def install(python, arguments):
    command = [BIN / "uv", "pip", "install", "--quiet", "--python", python]
    # tf-keras asks for the GPU build, though the CPU one serves.
    subprocess.run([*command, *arguments], input=b"tensorflow; python_version < '3'", check=True)


def python_with(tensorflow):
    """An interpreter with that TensorFlow: a key of VERSIONS."""
    from filelock import FileLock

    folder = TOOLS / f"tensorflow-{tensorflow}"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    TOOLS.mkdir(exist_ok=True)
    version, packages = VERSIONS[tensorflow]
    if tensorflow == "2.21":  # it also runs the launcher, for the process target
        packages = [*packages, "debugpy"]
        packages += [line for line in project_dependencies() if SDK not in line]
    ready, recipe = folder / "ready", repr((version, packages))
    with FileLock(f"{folder}.lock"):
        if not (ready.exists() and ready.read_text() == recipe):
            create = [BIN / "uv", "venv", "--quiet", "--clear", "--no-project"]
            subprocess.run([*create, "--python", base_python(version), folder], check=True)
            install(python, packages)
            ready.write_text(recipe)
    return python


if __name__ == "__main__":
    install(sys.executable, ["tomli"])
    listed = ["-r", REPOSITORY / "requirements-dev.txt", *project_dependencies()]
    install(sys.executable, ["--compile-bytecode", *listed])
