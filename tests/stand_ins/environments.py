"""The Python environments that tests run in. As a script, it fills the current one."""

import os
import platform
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
TEMPLATE = REPOSITORY / "{{cookiecutter.project_slug}}"
TOOLS = REPOSITORY / ".tools"
BIN = Path(sys.executable).parent

TENSORFLOW = "tensorflow-cpu" if platform.machine() in ("x86_64", "AMD64") else "tensorflow"
VERSIONS = {
    "2.15": (">=3.9,<3.12", [f"{TENSORFLOW}==2.15.1", "setuptools<80"]),
    "2.21": (sys.executable, ["--override", "-", f"{TENSORFLOW}~=2.21.0", "tf-keras~=2.21.0"]),
    "newest": (sys.executable, [TENSORFLOW]),
}


def install(python, arguments):
    command = [BIN / "uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", python]
    # tf-keras asks for the GPU build, though the CPU one serves.
    subprocess.run([*command, *arguments], input=b"tensorflow; python_version < '3'", check=True)


def python_with(tensorflow):
    """An interpreter with that TensorFlow: a key of VERSIONS."""
    from filelock import FileLock

    folder = TOOLS / f"tensorflow-{tensorflow}"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    TOOLS.mkdir(exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / "ready").exists():
            version, packages = VERSIONS[tensorflow]
            create = [BIN / "uv", "venv", "--quiet", "--clear", "--no-project", "--python", version]
            subprocess.run([*create, folder], check=True)
            install(python, packages)
            (folder / "ready").touch()
    return python


if __name__ == "__main__":
    install(sys.executable, ["tomli"])
    import tomli

    project = tomli.loads((TEMPLATE / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    install(sys.executable, ["-r", REPOSITORY / "requirements-dev.txt", *project["dependencies"]])
