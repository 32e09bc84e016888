"""The image that tests run in: the project's own Dockerfile, so Python 3.12 and TensorFlow 2.21."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from filelock import FileLock

from stand_ins.environments import SOURCE, TOOLS, install_python
from tfsm.common import pip_config
from tfsm.docker import images

DOCKERFILE = SOURCE / "project/slim/Dockerfile"
NO_PYTHON = "tfsm-test-debian"
NO_TENSORFLOW = "tfsm-test-python"
OLDEST_PYTHON = "tfsm-test-python-3.9"
RECIPE = b"".join(file.read_bytes() for file in sorted(DOCKERFILE.parent.iterdir()))
TENSORFLOW = "tfsm-test:" + hashlib.sha256(RECIPE).hexdigest()[:12]


def build_all():
    TOOLS.mkdir(exist_ok=True)
    with FileLock(TOOLS / "images.lock"), tempfile.TemporaryDirectory() as scratch:
        if not images.inspect(NO_PYTHON) and not _pull("debian:bookworm-slim", NO_PYTHON):
            _bootstrap_debian(Path(scratch, "debian.tar"))
        for version, tag in (("3.12", NO_TENSORFLOW), ("3.9", OLDEST_PYTHON)):
            if not images.inspect(tag) and not _pull(f"python:{version}-slim", tag):
                _add_python(version, tag, Path(scratch, version))
        if not images.inspect(TENSORFLOW):
            arguments = pip_config.build_arguments() | {"BASE": NO_TENSORFLOW}
            options = [f"--build-arg={name}={value}" for name, value in arguments.items()]
            _docker("build", "--network=host", "--tag", TENSORFLOW, *options, DOCKERFILE.parent)


def _docker(*arguments):
    subprocess.run(["docker", *arguments], check=True)


def _pull(name, tag):
    """TFSM_TEST_NO_PULL=1 is for machines that are known to reach no registry."""
    if os.environ.get("TFSM_TEST_NO_PULL") or subprocess.call(["docker", "pull", "--quiet", name]):
        return False
    _docker("tag", name, tag)
    return True


def _bootstrap_debian(archive):
    if not shutil.which("mmdebstrap"):
        assert os.getuid() == 0, "No image can be pulled. Run: sudo apt-get install mmdebstrap"
        subprocess.run(["apt-get", "update", "-qq"], check=True)
        subprocess.run(["apt-get", "install", "-y", "-qq", "mmdebstrap"], check=True)
    subprocess.run(["mmdebstrap", "--quiet", "--variant=apt", "bookworm", archive], check=True)
    _docker("import", archive, NO_PYTHON)


def _add_python(version, tag, context):
    """Debian 12 has Python 3.11, so these come from conda-forge."""
    install_python(version, context / "python", "--relocate-prefix", "/opt/python")
    steps = [f"FROM {NO_PYTHON}", "COPY python /opt/python"]
    steps.append("ENV PATH=/opt/python/bin:/usr/sbin:/usr/bin:/sbin:/bin")
    if certificate := pip_config.read().get("cert"):
        shutil.copy(certificate, context / "pip.crt")
        steps += ["COPY pip.crt /etc/pip.crt", "ENV PIP_CERT=/etc/pip.crt"]
    (context / "Dockerfile").write_text("\n".join(steps))
    _docker("build", "--tag", tag, context)


if __name__ == "__main__":
    build_all()
