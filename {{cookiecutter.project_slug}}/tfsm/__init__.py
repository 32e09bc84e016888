"""Open the tool, which is in tfsm.zip. `tfsm update` replaces this folder.

Its source is unpacked into .tfsm/tool/. With TFSM_CHECKOUT, a clone of the template is used.
"""

import os
import sys


def _unpack(archive: str, target: str) -> None:
    import tempfile
    import zipfile

    os.makedirs(os.path.dirname(target), exist_ok=True)
    with tempfile.TemporaryDirectory(dir=os.path.dirname(target)) as scratch:
        try:
            with zipfile.ZipFile(archive) as opened:
                opened.extractall(os.path.join(scratch, "whole"))
        except zipfile.BadZipFile:
            sys.exit(f"tfsm: {archive} is damaged. Restore it from git.")
        try:
            os.rename(os.path.join(scratch, "whole"), target)
        except OSError:
            if not os.path.isdir(target):  # or else another run was quicker
                raise


def _source(folder: str) -> str:
    import hashlib

    if checkout := os.environ.get("TFSM_CHECKOUT"):
        if not os.path.isdir(os.path.join(checkout, "src", "tfsm")):
            sys.exit(f"tfsm: TFSM_CHECKOUT: {checkout} has no src/tfsm. Name the template's clone.")
        return os.path.join(os.path.abspath(checkout), "src")
    if not os.path.isfile(archive := os.path.join(folder, "tfsm.zip")):
        sys.exit(f"tfsm: {archive} is missing. Restore it, and make sure that git tracks it.")
    try:
        with open(archive, "rb") as file:
            name = hashlib.sha256(file.read()).hexdigest()[:12]
        target = os.path.join(os.path.dirname(folder), ".tfsm", "tool", name)
        if not os.path.isdir(target):
            _unpack(archive, target)
    except OSError as error:
        sys.exit(f"tfsm: Cannot unpack {archive} ({error}). Make the project's folder writable.")
    return target


def _open() -> None:
    folder, path = os.path.dirname(os.path.realpath(__file__)), sys.path[:]
    # A random.py in the project must not hide Python's own.
    sys.path[:] = [entry for entry in path if os.path.realpath(entry) != os.path.dirname(folder)]
    try:
        sys.path.insert(0, _source(folder))
        del sys.modules[__name__]
        __import__(__name__).OPENER = folder  # type: ignore[attr-defined]
    finally:
        sys.path[:] = path


_open()
