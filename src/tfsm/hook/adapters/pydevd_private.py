"""Every use of pydevd's private names. debugpy carries a pydevd, so these serve it too."""

from __future__ import annotations

import functools
import importlib
import os
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import FrameType, SimpleNamespace, TracebackType
from typing import Any

from ..model import user_code
from ..model.threads import here
from ..protocol import diagnostics
from . import patches

STOP_AT_BREAKPOINT, STOP_AT_EXCEPTION, STEP_INTO_MY_CODE, NOT_STEPPING = 111, 122, 144, -1
PAUSE, STEP_OVER = 105, 108
STEPS = (107, STEP_OVER, 109, STEP_INTO_MY_CODE)
RUNNING, SUSPENDED = 1, 2
OTHER_BREAKPOINTS = (
    "break_on_caught_exceptions",
    "break_on_user_uncaught_exceptions",
    "function_breakpoint_name_to_breakpoint",
    "has_plugin_line_breaks",
)

_waiting: list[threading.Thread] = []  # at a stop
_attached: list[object] = []


def debugger() -> Any:
    module = sys.modules.get("_pydevd_bundle.pydevd_comm")
    return module.get_global_debugger() if module else None


def is_loaded() -> bool:
    return debugger() is not None


def attach() -> None:
    """The run is debugged. On the process target, one that is not may have a debugger too."""
    _attached.append(debugger())


def is_attached() -> bool:
    return bool(_attached) and is_loaded()


def setup() -> dict[str, Any]:
    """The options that the debugger was started with."""
    return getattr(getattr(sys.modules.get("pydevd"), "SetupHolder", None), "setup", None) or {}


def breakpoints() -> dict[str, set[int]] | None:
    """Lines by canonical file, or None where they cannot be read."""
    if not is_attached():
        return {}
    try:
        tables = list(debugger().breakpoints.items())
        return {user_code.canonical(file): set(lines) for file, lines in tables if lines}
    except (AttributeError, TypeError) as error:
        diagnostics.note("Could not read the debugger's breakpoints", error)
        return None


def conditions() -> dict[tuple[str, int], str]:
    """By canonical file and line. With a hit count too, a condition does not decide alone."""
    return {
        (user_code.canonical(file), line): vars(found)["condition"]
        for file, table in list(debugger().breakpoints.items())
        for line, found in list(table.items())
        if vars(found).get("condition") and not vars(found).get("hit_condition")
    }


def files_with_breakpoints() -> list[str]:
    """As the IDE spelled them."""
    return [file for file, lines in list(getattr(debugger(), "breakpoints", {}).items()) if lines]


def stops_on_uncaught(kind: type) -> bool:
    wanted = list(getattr(debugger(), "break_on_uncaught_exceptions", {}).values())
    names = {f"{base.__module__}.{base.__name__}" for base in kind.__mro__}
    return any(b.qname in names or (b.type and issubclass(kind, b.type)) for b in wanted)


def allow_exit() -> None:
    """debugpy would stop at the SystemExit that carries a failed run's status."""
    if is_loaded():
        debugger().break_on_uncaught_exceptions = {}


def on_breakpoints_changed(action: Callable[[], None]) -> None:
    def consolidate(original: Any, *arguments: Any, **keywords: Any) -> None:
        original(*arguments, **keywords)
        action()

    patches.wrap(debugger(), "consolidate_breakpoints", consolidate)


def filter_breakpoints(
    is_hidden: Callable[[FrameType], bool], rewrite: Callable[[str], str]
) -> None:
    """A hidden breakpoint has the condition False, so the user's own is not evaluated.

    `rewrite` gets each other condition and log expression.
    """

    def hidden_at(line: int) -> bool:
        frame: FrameType | None = sys._getframe(2)
        while frame and "pydev" in os.path.basename(frame.f_code.co_filename):
            frame = frame.f_back
        return frame is not None and frame.f_lineno == line and is_hidden(frame)

    def disguised(name: str, disguise: str | None) -> property:
        def read(self: Any) -> str | None:
            text = self.__dict__[name]
            return disguise if hidden_at(self.line) else text and rewrite(text)

        return property(read, lambda self, value: self.__dict__.update({name: value}))

    kind = _module("_pydevd_bundle.pydevd_breakpoints").LineBreakpoint
    has_condition = kind.has_condition.fget
    # PyCharm names the `def` around the line, which is not the frame of a lambda in it.
    patches.replace(kind, "func_name", property(lambda _: "None", lambda *_: None))
    patches.replace(kind, "condition", disguised("condition", "False"))
    patches.replace(kind, "expression", disguised("expression", None))
    patches.replace(
        kind, "has_condition", property(lambda self: hidden_at(self.line) or has_condition(self))
    )


def around_stops(
    context: Callable[[FrameType], AbstractContextManager[None]],
    frame_for_pause: Callable[[FrameType], FrameType],
    steps_past: Callable[[FrameType], bool],
) -> None:
    wait = debugger().do_wait_suspend

    def wait_inside(thread: Any, frame: FrameType, *arguments: Any, **keywords: Any) -> Any:
        if thread.stop_reason in STEPS and steps_past(frame):
            thread.additional_info.pydev_state = RUNNING  # and still stepping
            return None
        if thread.stop_reason == PAUSE:
            frame = frame_for_pause(frame)
        # TensorFlow's threads lose their entry between calls, from Python 3.12 on. With a new one,
        # pydevd would wait under one id and answer under another.
        vars(threading)["_active"][threading.get_ident()] = thread
        _waiting.append(thread)
        try:
            with here.set(stopped=True), context(frame):
                return wait(thread, frame, *arguments, **keywords)
        except SystemExit:  # from the script's SIGTERM handler; pydevd would print it as a crash
            caller = sys._getframe(1).f_globals
            if caller.get("__name__", "").startswith("_pydevd_bundle."):
                caller["traceback"] = SimpleNamespace(print_exc=lambda: None)
            raise
        finally:
            _waiting.remove(thread)

    patches.replace(debugger(), "do_wait_suspend", wait_inside)


def disown(files: list[str]) -> None:
    """pydevd neither traces, steps into nor lists files that it takes for its own."""
    known = _module("pydevd_file_utils").NORM_PATHS_AND_BASE_CONTAINER
    known.update({file: (file, file, "pydevd_comm.py") for file in files})
    getattr(sys.modules.get("pydevd"), "_CACHE_FILE_TYPE", {}).clear()  # debugpy's has this too
    if hasattr(debugger(), name := "notify_skipped_step_in_because_of_filters"):
        patches.replace(debugger(), name, lambda _: None)  # debugpy would print it for our frames


def describe_types(accepts: Callable[[type], bool], describe: Callable[[Any], str | None]) -> None:
    """For a value that gets None, the debugger has its own words."""

    class Provider:
        def can_provide(self, kind: type, _name: str) -> bool:
            return accepts(kind)

        def get_str(self, value: Any, *_: Any) -> str | None:
            return describe(value)

    _add_extension("StrPresentationProvider", Provider())


def suspend(frame: FrameType, error: BaseException | None) -> None:
    """Stop on the frame's current line. `settrace` would stop a line later."""
    thread, info = threading.current_thread(), _thread_info()
    if error is None:
        debugger().set_suspend(thread, STOP_AT_BREAKPOINT)
        debugger().do_wait_suspend(thread, frame, "line", None)
    else:
        details = (type(error), error, TracebackType(None, frame, frame.f_lasti, frame.f_lineno))
        frame.f_locals["__exception__"] = details
        info.pydev_message = "python-BaseException"
        debugger().set_suspend(thread, STOP_AT_EXCEPTION)
        debugger().do_wait_suspend(thread, frame, "exception", details)


def on_pause(action: Callable[[], None]) -> None:
    def set_suspend(original: Any, *arguments: Any, **keywords: Any) -> Any:
        result = original(*arguments, **keywords)
        if keywords.get("is_pause"):
            action()
        return result

    def take_focus(original: Any, *arguments: Any, **keywords: Any) -> None:
        original(*arguments, **keywords | {"preserveFocusHint": False})

    patches.wrap(debugger(), "set_suspend", set_suspend)
    # With debugpy's hint for a Pause, VS Code would stay on the launcher and open no line.
    if schema := sys.modules.get("_pydevd_bundle._debug_adapter.pydevd_schema"):
        patches.wrap(schema.StoppedEventBody, "__init__", take_focus)


def pause_in(frame: FrameType) -> None:
    debugger().set_suspend(threading.current_thread(), PAUSE, is_pause=True)
    debugger().do_wait_suspend(threading.current_thread(), frame, "line", None)


def hand_on(thread: Any, frame: FrameType) -> None:
    """Let that thread do what the user has told this one: go on, or step in that frame."""
    info, own, step = thread.additional_info, _thread_info(), is_stepping()
    own.pydev_step_cmd = NOT_STEPPING
    info.pydev_step_cmd = STEP_OVER if step else NOT_STEPPING
    info.pydev_step_stop = frame if step else None
    info.pydev_state = RUNNING
    outer = frame if step else None
    while outer:
        outer.f_trace, outer = debugger().trace_dispatch, outer.f_back
    if hasattr(info, "update_stepping_info"):  # debugpy's
        info.pydev_original_step_cmd = info.pydev_step_cmd
        info.update_stepping_info()


def is_to_stop(thread: threading.Thread) -> bool:
    info = getattr(thread, "additional_info", None)
    return getattr(info, "pydev_state", RUNNING) == SUSPENDED and thread not in _waiting


def holds_a_thread() -> bool:
    return bool(_waiting)


def step_to_users_next_line() -> None:
    """For a step out of a frame that has no next line."""
    info = _thread_info()
    if info.pydev_step_cmd != NOT_STEPPING:
        info.pydev_step_cmd, info.pydev_step_stop = STEP_INTO_MY_CODE, None


def is_stepping() -> bool:
    info = getattr(threading.current_thread(), "additional_info", None)
    return getattr(info, "pydev_step_cmd", NOT_STEPPING) != NOT_STEPPING


def needs_tracing() -> bool:
    """Must the debugger see more than the lines with breakpoints?"""
    for thread in threading.enumerate():
        if info := getattr(thread, "additional_info", None):
            steps = info.pydev_state != SUSPENDED and info.pydev_step_cmd != NOT_STEPPING
            if steps or is_to_stop(thread):
                return True
    return any(getattr(debugger(), name, None) for name in OTHER_BREAKPOINTS)


def remove_root_tracer() -> None:
    """At a thread's first call, pydevd starts to report what its root frame lets through."""
    (lambda: None)()
    frame = sys._getframe()
    while frame.f_back:
        frame = frame.f_back
    frame.f_trace = None


def around_commands(context: Callable[[], AbstractContextManager[None]]) -> None:
    """For all that the IDE asks of a thread, such as to evaluate or to set a value."""

    def run(original: Any, *arguments: Any) -> Any:
        with context():
            return original(*arguments)

    def post(original: Any, command: Any, *arguments: Any, **keywords: Any) -> Any:
        command.do_it = functools.partial(run, command.do_it)
        return original(command, *arguments, **keywords)

    if not hasattr(_module("_pydevd_bundle.pydevd_comm").InternalThreadCommand, "do_it"):
        raise AttributeError("the debugger's commands have no do_it")
    patches.wrap(debugger(), "post_internal_command", post)


def list_members(kind: type, members: Callable[[Any], dict[str, object]]) -> None:
    """Choose what the Variables pane lists when a value of this type is opened."""

    class Provider:
        def can_provide(self, candidate: type, _name: str) -> bool:
            return candidate is kind

        def get_dictionary(self, value: Any) -> dict[str, object]:
            return members(value)

        def resolve(self, value: Any, name: str) -> object:
            return members(value).get(name)

    _add_extension("TypeResolveProvider", Provider())


def follows_children() -> bool:
    """The IDE's own debugger can attach to the processes that the script starts."""
    return any(map(setup().get, ("multiprocess", "multiproc")))


def abandon() -> None:
    """In a forked process."""
    _attached.clear()
    with diagnostics.swallowed("detach a forked process", AttributeError, ImportError):
        _module("pydevd_tracing").restore_sys_set_trace_func()
        _module("_pydevd_bundle.pydevd_constants").set_global_debugger(None)
    sys.settrace(None)
    frame: FrameType | None = sys._getframe()
    while frame:
        frame.f_trace, frame = None, frame.f_back


def _add_extension(interface: str, provider: object) -> None:
    kind = getattr(_module("_pydevd_bundle.pydevd_extension_api"), interface)
    _module("_pydevd_bundle.pydevd_extension_utils").extensions_of_type(kind).insert(0, provider)


def _thread_info() -> Any:
    module = _module("_pydevd_bundle.pydevd_additional_thread_info")
    return module.set_additional_thread_info(threading.current_thread())


def _module(name: str) -> Any:
    return importlib.import_module(name)
