"""The IDE's Pause ends on the user's line, also in a script that waits or hangs."""

from __future__ import annotations

import sys
import threading
import time
from types import FrameType

from ..adapters import pausing, pydevd_private
from ..model import places, user_code
from ..model.threads import here
from ..protocol import threads
from . import rebuilt_frames

PATIENCE_SECONDS = 1.0  # for a thread to come to its next line of Python
_looking = threading.Lock()


class StandIn(threading.Thread):
    """Stops in place of the main thread, which a debugger can stop only between two lines."""

    def __init__(self, stack: list[places.Place]) -> None:
        super().__init__(name="MainThread (waiting)", daemon=True)
        self._stack = stack

    def run(self) -> None:
        with here.set(muted=True), pausing.untraced():
            rebuilt_frames.visit(self._stack, self._stop_in)

    def _stop_in(self, frame: FrameType) -> None:
        pydevd_private.pause_in(frame)
        pydevd_private.hand_on(threading.main_thread(), self._stack[0].frame)


def install() -> None:
    pydevd_private.on_pause(lambda: threads.start_unseen(_stand_in_if_needed))


def frame_to_show(frame: FrameType) -> FrameType:
    for outer in places.outward(frame):
        if user_code.is_users(outer.f_code.co_filename):
            return outer
    _anyone_stops(within=2 * PATIENCE_SECONDS)  # the IDE shows the first thread that does
    return frame


def _stand_in_if_needed() -> None:
    if not _looking.acquire(blocking=False):  # PyCharm asks once for each thread
        return
    try:
        main = threading.main_thread()
        if _anyone_stops(within=PATIENCE_SECONDS) or not pydevd_private.is_to_stop(main):
            return
        frames = places.outward(sys._current_frames().get(main.ident or 0))
        if stack := [place for place in map(places.of, frames) if place]:
            StandIn(stack).start()
    finally:
        _looking.release()


def _anyone_stops(within: float) -> bool:
    deadline = time.monotonic() + within
    while not pydevd_private.holds_a_thread() and time.monotonic() < deadline:
        time.sleep(0.02)
    return pydevd_private.holds_a_thread()
