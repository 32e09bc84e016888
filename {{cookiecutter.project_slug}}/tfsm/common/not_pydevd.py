"""Run a module in a child process that the IDE's debugger leaves alone.

pydevd and debugpy attach to every Python child, unless its script's name ends in "pydevd.py".
"""

from __future__ import annotations

import os
import runpy
import sys


def command(module: str, *arguments: str, python: str | os.PathLike[str] = "") -> list[str]:
    return [os.fspath(python) or sys.executable, os.path.abspath(__file__), module, *arguments]


if __name__ == "__main__":
    room = os.path.dirname(os.path.realpath(__file__))
    project = os.path.dirname(os.path.dirname(room))  # last, as in __main__.py
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) not in (room, project)]
    sys.path.append(project)
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
