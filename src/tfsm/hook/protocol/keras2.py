"""Get the tf-keras that fits this TensorFlow. An image's build runs this file on its own."""

from __future__ import annotations

import importlib.metadata
import subprocess
import sys

VARIABLE = "TF_USE_LEGACY_KERAS"
FIRST_TO_READ_IT = (2, 14)
TENSORFLOWS = ("tensorflow", "tensorflow_cpu", "tensorflow_aarch64", "tensorflow_macos")


def requirement() -> str:
    """Empty if there is nothing to install."""
    for name in TENSORFLOWS:
        for found in importlib.metadata.distributions(name=name):
            major, minor = map(int, found.version.split(".")[:2])
            installed = importlib.metadata.distributions(name="tf_keras")
            fits = any(each.version.startswith(f"{major}.{minor}.") for each in installed)
            is_needed = (major, minor) >= FIRST_TO_READ_IT and not fits
            return f"tf-keras=={major}.{minor}.*" if is_needed else ""
    return ""


def install() -> int:
    """With its dependencies, it would bring a second TensorFlow."""
    if not (wanted := requirement()):
        return 0
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-cache-dir", wanted]
    status = subprocess.call(pip)
    importlib.invalidate_caches()
    return status


if __name__ == "__main__":
    sys.exit(install())
