"""Keep the debugger out of the processes that the script starts, where it would hang."""

from __future__ import annotations

import json
import os
import shutil
import sys
import tempfile

from ..adapters import pausing, pydevd_private
from ..model.run import Run
from ..protocol.console import say_once
from . import missed
from .extras import Extras
from .worker import sitecustomize


def install(run: Run, extras: Extras) -> None:
    folder = os.path.join(tempfile.gettempdir(), f"tfsm-workers-{os.getpid()}")
    known: set[str] = set()

    def publish() -> None:
        table = {file: list(lines) for file, lines in (pydevd_private.breakpoints() or {}).items()}
        os.environ[sitecustomize.VARIABLE] = json.dumps([table, folder])
        places = {place for *_, place in missed.each_breakpoint()}
        if getattr(sys.modules.get("multiprocessing.process"), "_children", None):
            for place in sorted(places - known):
                say_once(f"The breakpoint at {place} is not seen by worker processes that run now.")
        known.update(places)

    pydevd_private.on_breakpoints_changed(publish)
    publish()
    extras.at_script_end.append(lambda: shutil.rmtree(folder, ignore_errors=True))
    paths = [os.path.dirname(sitecustomize.__file__), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: _in_fork(run))


def _in_fork(run: Run) -> None:
    """The debugger's threads have not come along, so nothing would ever resume a stop."""
    pausing.resume()
    pydevd_private.abandon()
    run.is_checking = False
    sitecustomize.start()
