"""`make locks`: pin the newest version of all that the tool and its tests install."""

import subprocess
import sys
import tempfile
from pathlib import Path

from stand_ins.environments import LOCKS, SHIPPED, SOURCE, VERSIONS
from tfsm.project import environments

HEADER = "# Written by `make locks` in the template's repository.\n"
OLDEST = "{}.{}".format(*environments.PYTHONS[0])
TOO_NEW = f"python_full_version >= '3.{environments.PYTHONS[-1][1] + 1}'"
PLATFORMS = ["x86_64-manylinux_2_28", "aarch64-manylinux_2_28", "aarch64-apple-darwin", "windows"]
INTEL_MAC = "x86_64-apple-darwin"  # TensorFlow has no build for it

X86 = "platform_machine == 'x86_64' or platform_machine == 'AMD64'"
NOT_X86 = "platform_machine != 'x86_64' and platform_machine != 'AMD64'"
TENSORFLOW, *CAPS = environments.PROCESS
# The SDK asks for these, and neither local mode nor `submit` needs them. They are most of its size.
LEFT_OUT = ["cryptography", "mlflow", "paramiko", "sagemaker-mlflow", "scipy"]
FOR_USERS = {
    "tool": environments.ALWAYS,
    "sdk": environments.SDK,
    "process": environments.PROCESS,
    "tensorboard": environments.TENSORBOARD,
}
SLIM = [
    "boto3",
    "h5py",
    "matplotlib",
    "pandas",
    "pillow",
    "pyyaml",
    "scikit-learn",
    "scipy",
    "tqdm",
]
DEVELOPMENT = """
    cookiecutter>=2.7.1 cruft debugpy hatchling hypothesis import-linter moto[server] mypy
    playwright pytest pytest-timeout pytest-xdist ruff tomli-w types-psutil types-PyYAML uv
""".split()  # noqa: SIM905


def uv(*arguments, text=""):
    command = [sys.executable, "-m", "uv", "--no-config", "--quiet", "pip", *map(str, arguments)]
    return subprocess.run(command, input=text, text=True, check=True, stdout=subprocess.PIPE).stdout


def resolve(wanted, within="", without=(), python=OLDEST):
    """For every system, and each supported Python from `python` on."""
    with tempfile.TemporaryDirectory() as scratch:
        constraints, excludes = Path(scratch, "constraints.txt"), Path(scratch, "excludes.txt")
        constraints.write_text(within)
        excludes.write_text("\n".join(without))
        options = ["--universal", "--python-version", python, "--no-header", "--no-annotate"]
        options += ["--constraints", constraints, "--excludes", excludes]
        pins = uv("compile", "-", *options, text="\n".join(wanted)).splitlines(keepends=True)
    return "".join(pin for pin in pins if not pin.endswith(f"; {TOO_NEW}\n"))


def for_the_cpu(lines):
    """The CPU build is half the size, and exists only for x86-64."""
    found = []
    for line in lines:
        cpu = line.replace("tensorflow", "tensorflow-cpu")
        found += [f"{cpu}; {X86}", f"{line}; {NOT_X86}"] if cpu != line else [line]
    return found


def check_wheels(text, platforms):
    """No user must need a compiler."""
    for platform in platforms:
        for _, minor in environments.PYTHONS:
            where = ["--python-platform", platform, "--python-version", f"3.{minor}"]
            uv("compile", "-", "--no-deps", "--only-binary", ":all:", *where, text=text)


def write(file, text):
    file.write_bytes((HEADER + text).encode())


def main():
    # In one resolution, since they may share an environment.
    everything = [line for lines in FOR_USERS.values() for line in lines]
    joint = resolve(everything, without=LEFT_OUT)
    check_wheels(joint, PLATFORMS)
    for name, wanted in FOR_USERS.items():
        write(SHIPPED / f"{name}.txt", pins := resolve(wanted, joint, LEFT_OUT))
        if name in ("tool", "sdk"):
            check_wheels(pins, [INTEL_MAC])

    gpu = TENSORFLOW.replace("tensorflow", "tensorflow[and-cuda]") + "; sys_platform == 'linux'"
    slim = resolve([*for_the_cpu(environments.PROCESS), gpu, *SLIM], joint, python="3.12")
    write(SOURCE / "project/slim/slim-lock.txt", slim)

    kept = [name for name in LEFT_OUT if name != "cryptography"]  # moto needs it
    write(LOCKS / "development.txt", resolve(for_the_cpu(everything) + DEVELOPMENT, joint, kept))
    for name, (python, wanted) in VERSIONS.items():
        within, lines = "\n".join(CAPS), for_the_cpu(wanted)
        if wanted[0] == TENSORFLOW:
            within = joint
        pins = resolve(lines, within, python=python or OLDEST)
        # tf-keras asks for the GPU build, though the CPU one serves.
        for line in pins.splitlines():
            if line.startswith("tensorflow==") and ";" not in line:
                pins = pins.replace(line, f"{line} ; {NOT_X86}")
        write(LOCKS / f"tensorflow-{name}.txt", pins)


if __name__ == "__main__":
    main()
