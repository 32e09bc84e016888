"""Start the debugger, and tame the `settrace` calls that scripts already hold."""

from __future__ import annotations

import functools
import importlib
import inspect
import io
import os
import sys
import warnings
from contextlib import redirect_stderr, redirect_stdout
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ..adapters import pydevd_monitoring, pydevd_private, pydevd_session
from ..adapters.patches import feature
from ..model.run import Run
from ..protocol.console import say
from ..protocol.diagnostics import swallowed
from ..protocol.job import DEBUGGER, DEBUGGERS, Job
from . import failures, paths, stops, workers
from .extras import Extras

MODULES = ("pydevd", "pydevd_pycharm")


def prepare() -> None:
    """For the time in which the job has not come yet."""
    if os.path.isdir(DEBUGGER):
        with swallowed("import the debugger ahead of the job", Exception):  # `start` meets it again
            _import_debugger(DEBUGGER)


def _kind_in(folder: str) -> str:
    return "debugpy" if os.path.isdir(f"{folder}/debugpy") else "pydevd"


def _forget_debugger(folder: str) -> None:
    """Both have modules of the same names."""
    for name, module in list(sys.modules.items()):
        if (getattr(module, "__dict__", {}).get("__file__") or "").startswith(f"{folder}/"):
            del sys.modules[name]
    sys.path[:] = [entry for entry in sys.path if not f"{entry}/".startswith(f"{folder}/")]


def _import_debugger(folder: str) -> ModuleType:
    sys.dont_write_bytecode = False  # into the user's cache, for the next run
    os.environ.pop("USE_LOW_IMPACT_MONITORING", None)
    os.environ.update(
        PYDEVD_USE_SYS_MONITORING="0",
        PYDEVD_USE_FRAME_EVAL="NO",
        PYDEVD_DISABLE_FILE_VALIDATION="1",
    )
    name = "debugpy.server.api" if _kind_in(folder) == "debugpy" else "pydevd"
    sys.path.insert(0, folder)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return importlib.import_module(name)
    finally:
        # The mounted folder also holds `tests` and `setup`, which must not shadow the user's.
        sys.path[:] = [*(entry for entry in sys.path if entry != folder), folder]


def start(run: Run, extras: Extras) -> None:
    job = run.job
    if job.port:
        _connect(job)
    if job.debugger:
        pydevd_private.attach()
        with feature("hiding stops with symbolic tensors"):
            stops.install(run, extras)
        if not (job.debugger == "ide" and pydevd_private.follows_children()):
            with feature("worker processes"):
                workers.install(run, extras)
    for name in MODULES:
        if name in sys.modules:
            _disarm(sys.modules[name])
    sys.meta_path.insert(0, _Harmless())
    if job.port:
        pydevd_private.remove_root_tracer()
        with feature("running untraced between breakpoints"):
            pydevd_monitoring.install(functools.partial(stops.is_hidden, extras=extras))
            failures.install()


def _connect(job: Job) -> None:
    folder, other = DEBUGGERS
    if _kind_in(folder) != job.debugger:
        _forget_debugger(folder)
        folder = other
    try:
        module = _import_debugger(folder)
    except Exception as error:
        say(
            f"The debugger does not run on this image's Python {sys.version.split()[0]} "
            f"({error!r}). Set a newer pycharm_build in tfsm.toml."
        )
        raise SystemExit(1) from None
    os.environ["TFSM_DEBUG_PORT"] = str(job.port)
    with feature("mapping paths in the container"):
        paths.install(job)
    if job.debugger == "debugpy":
        debugpy, address = importlib.import_module("debugpy"), ("127.0.0.1", job.port)
        debugpy.configure(subProcess=False)
        pydevd_session.send_no_output()
        if job.parent_pid:
            pydevd_session.report_pid(job.pid)
            debugpy.connect(address, access_token=job.token, parent_session_pid=job.parent_pid)
        else:
            debugpy.listen(address)
        debugpy.wait_for_client()
    else:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):  # it chatters
            # By position, as the keywords were renamed: host, stdout, stderr, port, suspend.
            module.settrace("127.0.0.1", False, False, job.port, False)


def settrace(host: object = None, *arguments: object, **keywords: object) -> None:
    """The hook has attached already, so only a wish to stop here is left to honour."""
    suspend = arguments[3] if len(arguments) > 3 else keywords.get("suspend", host is None)
    frame = inspect.currentframe()
    if suspend and frame and frame.f_back:
        stops.stop_in(frame.f_back)


def _disarm(module: Any) -> None:
    module.settrace = settrace


class _Harmless:
    """Supplies the modules that such a script imports, also where there is no debugger."""

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader) if name in MODULES else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        _disarm(module)
        module.stoptrace = lambda: None
