"""Notice what the user changes at a stop, so that it holds.

Each request of the IDE's is watched by itself: between two of them, other threads go on.
Variables need no comparing, as each write to one is seen.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from ..model import places, user_code
from ..protocol.console import say
from ..tracing import traces
from .python_state import PythonState
from .sandbox import current


@contextmanager
def watching(frame: FrameType) -> Iterator[None]:
    sandbox = current.sandbox
    frozen = [(trace, PythonState(trace)) for trace in list(traces.editable)]
    frames = [(caller, _locals(caller)) for caller in _eager_frames(frame)] if sandbox else []
    inside = PythonState(traces.Trace(), [value for _, kept in frames for value in kept.values()])
    yield
    lines = []
    for trace, before in frozen:
        edited = [s for s in before.changed() if not (s.is_generator or s.is_new)]
        if edited and trace.on_edit:
            name = edited[0].name.lstrip("_") or "A value"
            lines.append(f"`{name}` was changed at this stop, {trace.on_edit()}.")
        if edited and sandbox:
            sandbox.has_edited_python |= trace is sandbox.trace
            for slot in edited:
                sandbox.changes.pop(slot.key, None)
    for line in dict.fromkeys(lines):
        say(line)
    if sandbox:
        in_place = any(not slot.is_generator for slot in inside.changed())
        sandbox.has_edited_python |= in_place or any(_is_rebound(*kept) for kept in frames)


def _is_rebound(frame: FrameType, kept: dict[str, object]) -> bool:
    now = _locals(frame)
    return any(now.get(name) is not value for name, value in kept.items())


def _eager_frames(frame: FrameType) -> Iterator[FrameType]:
    """Those inside the eager run. An edit further out has nothing to be undone by."""
    for caller in places.outward(frame):
        file = caller.f_code.co_filename
        if user_code.is_ours(file) and caller.f_code.co_name in ("run_eagerly", "replica"):
            return
        if not traces.is_machinery(file):
            yield caller


def _locals(frame: FrameType) -> dict[str, object]:
    """Without the names that the console has added."""
    code, now = frame.f_code, frame.f_locals
    names = (*code.co_varnames, *code.co_cellvars, *code.co_freevars)
    return {name: now[name] for name in names if name in now}
