"""In a process that the script has started, name each breakpoint that it reaches.

The IDE serves one process, so it cannot stop there. This file may be run by any Python, as the
first thing that it does, and so imports nothing of ours.
"""

from __future__ import annotations

import dis
import functools
import importlib.util
import json
import os
import sys
import threading
from types import FrameType, ModuleType
from typing import Any

VARIABLE = "TFSM_WORKER"  # JSON: the lines of each file, and a folder that all workers share


def start() -> None:
    for name in ("pydevd", "pydevd_pycharm"):  # the script's own `settrace` has nobody to call
        module = sys.modules.setdefault(name, ModuleType(name))
        vars(module).update(settrace=_ignore, stoptrace=_ignore)
    table, folder = json.loads(os.environ.get(VARIABLE) or '[{}, ""]')

    @functools.cache
    def lines_in(file: str) -> set[int]:
        return set(table.get(os.path.realpath(file).lower(), ()))

    @functools.cache
    def lines_of(code: Any) -> set[int]:
        return lines_in(code.co_filename) & {line for _, line in dis.findlinestarts(code)}

    def on_call(frame: FrameType, _event: str, _argument: object) -> Any:
        return on_line if lines_in(frame.f_code.co_filename) and lines_of(frame.f_code) else None

    def on_line(frame: FrameType, event: str, _argument: object) -> Any:
        if event == "line" and frame.f_lineno in (lines := lines_of(frame.f_code)):
            lines.discard(frame.f_lineno)
            _say_once(os.path.basename(frame.f_code.co_filename), frame.f_lineno, folder)
        return on_line

    tracer = on_call if table else None
    threading.settrace(tracer)
    sys.settrace(tracer)


def _say_once(file: str, line: int, folder: str) -> None:
    try:
        os.makedirs(os.path.join(folder, f"{file}-{line}"))
    except FileExistsError:  # another worker has said it
        return
    except OSError:
        pass
    sys.stderr.write(
        f"tfsm: The breakpoint at {file}:{line} cannot stop in a worker process, as the debugger "
        "follows only the script's own. Use threads, or no workers, while you debug it.\n"
    )
    sys.stderr.flush()


def _ignore(*_: object, **__: object) -> None:
    return None


def _run_the_one_that_this_hides() -> None:
    own, folder = sys.modules.pop(__name__), os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    try:
        if importlib.util.find_spec(__name__):
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, own)


if __name__ == "sitecustomize":
    _run_the_one_that_this_hides()
    if hasattr(functools, "cache"):  # not in a tool with an older Python of its own
        start()
