"""Which TensorFlow a Python has, and why it cannot be imported.

As a script, it tries that import, and prints one line. So it imports nothing of ours.
"""

from __future__ import annotations

import importlib
import importlib.metadata
import importlib.util
import platform
import re
import sys

BUILDS = ("", "-cpu", "-gpu", "-macos", "-aarch64", "-intel", "-rocm")
DISTRIBUTIONS = (*(f"tensorflow{build}" for build in BUILDS), "tf-nightly", "tf-nightly-cpu")
OLDEST = "2.12"
FIRST_FOR_NUMPY_2 = "2.18"
TOO_NEW_NUMPY = "2.6"  # TensorFlow sets attributes on functions that are built in from then on


def is_present() -> bool:
    return importlib.util.find_spec("tensorflow") is not None


def installed() -> str:
    """As a requirement, such as tensorflow-cpu==2.21.0. Empty if there is none."""
    return next((f"{name}=={found}" for name in DISTRIBUTIONS if (found := _version(name))), "")


def in_use() -> str:
    """Once it is imported."""
    modules = (sys.modules.get(name) for name in ("tensorflow", "numpy"))
    tensorflow, numpy = (getattr(module, "__version__", "?") for module in modules)
    text = f"TensorFlow {tensorflow} with NumPy {numpy} on Python {platform.python_version()}"
    is_old = () < _release(tensorflow) < _release(OLDEST)
    return text + f" (the oldest that tfsm supports is TensorFlow {OLDEST})" * is_old


def why_broken(error: BaseException) -> str:
    """The versions, then the fix."""
    tensorflow, numpy = installed().partition("==")[2] or "?", _version("numpy") or "?"
    limit = "2" if () < _release(tensorflow) < _release(FIRST_FOR_NUMPY_2) else TOO_NEW_NUMPY
    start = (
        f"TensorFlow {tensorflow} cannot be imported with NumPy {numpy} on Python "
        f"{platform.python_version()}"
    )
    if _release(numpy) >= _release(limit):
        return f"{start}. Put numpy<{limit} in the script's requirements.txt."
    said = next(iter(str(error).strip().splitlines()), "").rstrip(".")
    return (
        f"{start} ({type(error).__name__}: {said}). `pip check` there names the packages that do "
        "not fit: put versions that do in the script's requirements.txt."
    )


def _version(name: str) -> str:
    return next((found.version for found in importlib.metadata.distributions(name=name)), "")


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def _try_import() -> int:
    try:
        importlib.import_module("tensorflow")
    except Exception as error:
        print(why_broken(error))
        return 1
    print(in_use())
    return 0


if __name__ == "__main__":
    sys.exit(_try_import())
