"""Decide which breakpoints may stop, and make stops of our own."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import FrameType

from ..adapters import pausing, pydevd_monitoring, pydevd_private
from ..adapters.patches import feature
from ..model import places, user_code
from ..model.run import Run
from ..model.threads import here
from . import conditions, missed, pause, rebuilt_frames, stepping
from .extras import Extras


class _Stop(threading.local):
    frame: FrameType | None = None


_stop = _Stop()
count = 0  # of the stops so far


def install(run: Run, extras: Extras) -> None:
    pydevd_private.disown([str(file) for f in user_code.OURS for file in Path(f).rglob("*.py")])
    pydevd_private.around_stops(
        lambda frame: _stopped(frame, extras), pause.frame_to_show, stepping.is_our_work
    )
    pydevd_private.filter_breakpoints(lambda frame: is_hidden(frame, extras), conditions.rewrite)
    conditions.install(lambda: _evaluating(extras), lambda: run.step)
    extras.at_script_end.append(lambda: missed.report(run))
    with feature("Pause in a script that waits"):
        pause.install()
    with feature("keeping edits that are made at a stop"):
        pydevd_private.around_commands(lambda: _requested(extras))


def stop_in(frame: FrameType, error: BaseException | None = None) -> None:
    if pydevd_private.is_attached() and not here.stopped:
        with feature("stops on NaN and on errors"), pausing.untraced():
            pydevd_private.suspend(frame, error)


def stop_at(stack: list[places.Place], error: BaseException | None = None) -> None:
    """Stop on a line that has already run, with the locals that it had."""
    if stack and pydevd_private.is_attached():
        with feature("stops on NaN and on errors"), here.set(muted=True):
            with pausing.untraced():
                rebuilt_frames.visit(stack, lambda frame: stop_in(frame, error))
            pydevd_private.step_to_users_next_line()


def is_hidden(frame: FrameType, extras: Extras) -> bool:
    if here.muted or rebuilt_frames.is_being_entered(frame):
        return True
    if (user_code.canonical(frame.f_code.co_filename), frame.f_lineno) in conditions.resting():
        return True
    if any(reason(frame) for reason in extras.reasons_for_no_values):
        missed.traced(frame.f_code.co_filename, [frame.f_lineno])
        return True
    missed.reached(frame.f_code.co_filename, frame.f_lineno)
    return any(reason(frame) for reason in extras.reasons_to_hide)


@contextmanager
def _evaluating(extras: Extras) -> Iterator[dict[str, object]]:
    """What the IDE evaluates is no part of training: it is neither recorded nor counted."""
    made = {name: make() for name, make in extras.locals.items()}
    with here.set(muted=True, profiled=False), ExitStack() as stack:
        for context in extras.around_stops:
            stack.enter_context(context())
        yield {name: value for name, value in made.items() if value is not None}


@contextmanager
def _stopped(frame: FrameType, extras: Extras) -> Iterator[None]:
    global count
    count += 1
    if isinstance(threading.current_thread(), pause.StandIn):
        yield  # a step may be running, so nothing of it can be shown, or run again
        return
    taken = {*frame.f_locals, *frame.f_globals}
    outer, _stop.frame = _stop.frame, frame
    try:
        with _evaluating(extras) as added:
            frame.f_locals.update({name: added[name] for name in added.keys() - taken})
            yield
    finally:
        _stop.frame = outer
        stepping.leave(frame)
        pydevd_monitoring.update()
        for name in extras.locals.keys() - taken:
            if name in frame.f_locals:
                del frame.f_locals[name]


@contextmanager
def _requested(extras: Extras) -> Iterator[None]:
    with ExitStack() as stack:
        if _stop.frame:
            for context in extras.around_requests:
                stack.enter_context(context(_stop.frame))
        yield
