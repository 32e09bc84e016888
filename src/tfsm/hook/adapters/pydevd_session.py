"""The private names by which a container joins the debug session that runs the launcher."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from . import patches, pydevd_private

Mapper = Callable[[str], "str | None"]


@dataclass(frozen=True)
class OwnSession:
    """Where the debugger around this process takes in child processes."""

    debugger: str
    host: str
    port: int
    token: str | None = None
    has_dispatcher: bool = False  # the port only names another one


def find() -> OwnSession | None:
    setup = pydevd_private.setup()
    if not (pydevd_private.is_loaded() and setup.get("client") and setup.get("port")):
        return None
    address = setup["client"], int(setup["port"])
    if "debugpy" in sys.modules:
        return OwnSession("debugpy", *address, token=setup.get("client-access-token"))
    if setup.get("multiprocess") or setup.get("multiproc"):
        return OwnSession("pydevd", *address, has_dispatcher=not setup.get("multiprocess"))
    return None


def never_stop(on_pause: Callable[[], None]) -> None:
    """A paused launcher would relay nothing."""

    def go_on(thread: Any, *_: Any, **__: Any) -> None:
        thread.additional_info.pydev_state = pydevd_private.RUNNING
        thread.additional_info.pydev_step_cmd = pydevd_private.NOT_STEPPING
        if thread.stop_reason == pydevd_private.PAUSE:
            on_pause()

    patches.replace(pydevd_private.debugger(), "do_wait_suspend", go_on)


def report_pid(pid: int) -> None:
    """To debugpy's adapter, which would take the container's own for a process of the host."""
    module = importlib.import_module("_pydevd_bundle.pydevd_process_net_command_json")
    patches.replace(module, "os", SimpleNamespace(**{**vars(os), "getpid": lambda: pid}))


def send_no_output() -> None:
    """For debugpy. The link sends the IDE all output, with the paths that the IDE knows."""
    kind = importlib.import_module("pydevd").PyDB
    patches.replace(kind, "enable_output_redirection", lambda *_: None)
    patches.replace(kind, "is_output_redirected", property(lambda _: True, lambda *_: None))


def map_paths(to_container: Mapper, to_ide: Mapper) -> None:
    """Where one gives None, the debugger's own mapping counts."""
    module = importlib.import_module("pydevd_file_utils")
    is_debugpy = hasattr(module, "map_file_to_server")
    prefix = "map" if is_debugpy else "norm"

    def inward(original: Any, path: str) -> Any:
        return to_container(path) or original(path)

    def outward(original: Any, path: str) -> Any:
        if local := to_ide(path):
            return (local, True) if is_debugpy else local
        return original(path)

    def wrap_both() -> None:
        patches.wrap(module, f"{prefix}_file_to_server", inward)
        patches.wrap(module, f"{prefix}_file_to_client", outward)

    def set_up(original: Any, *arguments: Any) -> None:
        original(*arguments)  # it replaces both
        wrap_both()

    wrap_both()
    patches.wrap(module, "setup_client_server_paths", set_up)
