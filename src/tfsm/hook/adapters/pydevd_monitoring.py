"""From Python 3.12, tell the debugger only of the lines that have a breakpoint.

There, a trace function in any thread slows all code, even while it is paused. So pydevd's is set
only while the user steps or pauses. This file's name marks its frames as the debugger's.
"""

from __future__ import annotations

import atexit
import sys
import threading
import time
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from ..model import user_code
from ..protocol import threads
from . import patches, pydevd_private

POLL_SECONDS = 0.1  # for the IDE's Pause
FREE_TOOLS = (4, 3)  # the ids that Python has not set aside
_sys: Any = sys


class Monitor:
    def __init__(self, is_hidden: Callable[[FrameType], bool]) -> None:
        self._is_hidden = is_hidden
        self._api, self._debugger = _sys.monitoring, pydevd_private.debugger()
        self._dispatch = self._debugger.trace_dispatch
        self._trace_all_threads = _sys._settraceallthreads
        self._tool = next(tool for tool in FREE_TOOLS if not self._api.get_tool(tool))
        self._lines: dict[str, set[int]] = {}
        self._watched: dict[int, CodeType] = {}  # by id
        self._lock = threading.RLock()
        self.is_tracing = True

    def start(self) -> None:
        pydevd_private.needs_tracing()  # probes its names
        patches.wrap(self._debugger, "enable_tracing", self._enable_tracing)
        pydevd_private.on_breakpoints_changed(self._rewatch)
        events = self._api.events
        self._api.use_tool_id(self._tool, "tfsm")
        self._api.register_callback(self._tool, events.PY_START, self._on_start)
        self._api.register_callback(self._tool, events.PY_RESUME, self._on_start)
        self._api.register_callback(self._tool, events.LINE, self._on_line)
        self._api.register_callback(self._tool, events.JUMP, self._on_jump)
        atexit.register(_unregister, self._tool)
        self.update()
        threads.start_unseen(self._poll)

    def update(self) -> None:
        """A line is reported by the trace function or by us, never by both."""
        with self._lock:
            is_needed = pydevd_private.needs_tracing() or pydevd_private.breakpoints() is None
            if is_needed != self.is_tracing:
                self.is_tracing = is_needed
                if is_needed:
                    self._set_tracer(self._dispatch)
                self._rewatch()
                if not is_needed:
                    self._set_tracer(None)

    def _poll(self) -> None:
        while not getattr(self._debugger, "pydb_disposed", False):
            time.sleep(POLL_SECONDS)
            self.update()

    def _set_tracer(self, tracer: object) -> None:
        self._trace_all_threads(tracer)
        threading.settrace(tracer)  # type: ignore[arg-type]

    def _enable_tracing(self, original: Any, *arguments: Any, **keywords: Any) -> None:
        if self.is_tracing:
            original(*arguments, **keywords)

    def _rewatch(self) -> None:
        events = self._api.events
        with self._lock:
            self._lines = pydevd_private.breakpoints() or {}
            while self.is_tracing and self._watched:
                self._api.set_local_events(self._tool, self._watched.popitem()[1], 0)
            is_on = bool(self._lines) and not self.is_tracing
            self._api.set_events(self._tool, (events.PY_START | events.PY_RESUME) * is_on)
            self._api.restart_events()
            for frame in _running_frames():
                if is_on:
                    self._on_start(frame.f_code, 0)
                elif self._has_breakpoint(frame.f_code):
                    frame.f_trace = self._dispatch

    def _has_breakpoint(self, code: CodeType) -> bool:
        lines = self._lines.get(user_code.canonical(code.co_filename))
        return bool(lines and lines.intersection(line for *_, line in code.co_lines()))

    def _on_start(self, code: CodeType, _offset: int) -> object:
        if self._has_breakpoint(code):
            self._watched[id(code)] = code
            self._api.set_local_events(
                self._tool, code, self._api.events.LINE | self._api.events.JUMP
            )
        return self._api.DISABLE

    def _on_line(self, code: CodeType, line: int) -> object:
        return self._report(sys._getframe(1), line)

    def _on_jump(self, code: CodeType, start: int, end: int) -> object:
        """A loop within one line reaches it anew at each turn."""
        line = _line_at(code, end)
        is_loop = end < start and line == _line_at(code, start)
        return self._report(sys._getframe(1), line) if is_loop else self._api.DISABLE

    def _report(self, frame: FrameType, line: int) -> object:
        lines = self._lines.get(user_code.canonical(frame.f_code.co_filename), ())
        if line not in lines or not pydevd_private.is_loaded():  # as in a forked process
            return self._api.DISABLE
        if not self._is_hidden(frame):  # the debugger would take long to find that out
            threading.current_thread()  # registers one of TensorFlow's
            self._dispatch(frame, "line", None)
            pydevd_private.remove_root_tracer()
        return None


_monitor: Monitor | None = None


def install(is_hidden: Callable[[FrameType], bool]) -> None:
    global _monitor
    if hasattr(sys, "monitoring") and sys.gettrace():
        monitor = Monitor(is_hidden)
        monitor.start()
        _monitor = monitor


def end_before_python_does() -> None:
    """PyCharm's pydevd goes on monitoring while its own module is torn down, and fails there."""
    if hasattr(sys, "monitoring"):
        atexit.register(_unregister, _sys.monitoring.DEBUGGER_ID)


def _unregister(tool: int) -> None:
    for event in filter(None, vars(_sys.monitoring.events).values()):
        _sys.monitoring.register_callback(tool, event, None)


def is_on() -> bool:
    return _monitor is not None and not _monitor.is_tracing


def update() -> None:
    """After a stop, from which the user may have stepped."""
    if _monitor:
        _monitor.update()


def _line_at(code: CodeType, offset: int) -> int:
    return next(line or 0 for first, last, line in code.co_lines() if first <= offset < last)


def _running_frames() -> list[FrameType]:
    frames = list(sys._current_frames().values())
    for frame in frames:  # it grows
        frames += [frame.f_back] if frame.f_back else []
    return frames
