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
    project = os.path.dirname(os.path.dirname(room))
    sys.path[:] = [project, *(e for e in sys.path if os.path.realpath(e) not in (room, project))]
    __import__("tfsm")
    sys.path.append(sys.path.pop(0))  # as in __main__.py
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
