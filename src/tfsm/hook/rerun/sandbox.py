"""The one place in which the script's code runs again: eagerly, and then undone."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, ClassVar, TextIO

from ..adapters import keras_private, pausing, tf_private
from ..model.threads import ThreadState, here
from ..protocol import console, threads
from ..tracing.traces import Trace
from . import refusals, snapshot
from .effects import Effects
from .op_log import WRITES
from .python_state import PythonState, Slot
from .snapshot import Resource, Snapshot

# Runs on several threads would take each other's changes for their own. A pipeline's run may be
# waited for by one that has the turn, so nobody waits for long.
_turn = threading.Lock()
TURN_SECONDS = 5


class _Current(ThreadState):
    sandbox: Sandbox | None = None


current = _Current()


class Sandbox:
    under_way: ClassVar[set[Sandbox]] = set()  # on any thread
    callbacks = 0  # how often a graph has called Python for real

    def __init__(
        self, trace: Trace, effects: Effects, written: Iterable[Resource] = (), strict: bool = False
    ) -> None:
        """If it is strict, a py_function may call no library that could keep state."""
        self.trace, self.effects, self.is_strict = trace, effects, strict
        self.before = Snapshot(written)
        self.changes: dict[tuple[int, str], Slot] = {}  # to Python, each with its first value
        self.has_edited_python = False  # a local, or an attribute
        self.refused = ""  # a clause on the effect that has ended it
        self._edited: dict[int, Resource] = {}  # variables
        self._edited_values: dict[int, Any] = {}  # of those that the run has not yet written
        self._used_after_edit: set[int] = set()
        self._written: set[int] = set()
        self._python: PythonState | None = None
        self._has_turn = False

    @property
    def edited(self) -> list[Resource]:
        return list(self._edited.values())

    @property
    def is_final(self) -> bool:
        """Will its run count in place of the graph's?"""
        return self.has_edited_python or bool(self.effects.lasts)

    @contextmanager
    def running(self) -> Iterator[None]:
        refusals.install()
        with ExitStack() as stack:
            self._start()
            stack.callback(self._halt)
            Sandbox.under_way.add(self)
            stack.callback(Sandbox.under_way.discard, self)
            streams = self._python.streams if self._python else {}
            for context in (
                keras_private.keeping_losses(self.trace.layers.values()),
                keras_private.keeping_names(),
                _diverted("stdout", console.streams()[0]),
                _diverted("stderr", console.streams()[1]),
                current.set(sandbox=self),
                here.set(eager=True),
                tf_private.op_callback(self._on_op),
                refusals.current.set(refuse=self._refuse, streams=streams),
                pausing.profiled(refusals.profile),
            ):
                stack.enter_context(context)
            yield

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """For a stop. What changes in it is an edit, or the work of another thread."""
        self._halt()
        try:
            with refusals.current.set(refuse=None):
                yield
        finally:
            for key, resource in self._edited.items():
                if key not in self._written and key not in self._used_after_edit:
                    self._edited_values[key] = resource.read()
            self._start()

    @contextmanager
    def at_start(self) -> Iterator[None]:
        """For a look ahead from a stop."""
        now = [(slot, slot.read()) for slot in self.changes.values() if not slot.is_generator]
        try:
            self._write(slot for slot, _ in now)
            with self.before.restored():
                yield
        finally:
            for slot, value in now:
                slot.write(value)

    def on_write(self, handle: Any) -> None:
        """Ahead of an eager write to a variable, which the graph need not have."""
        if resource := snapshot.behind(handle):
            self.before.add([resource])
            if here.stopped:
                self._edited[resource.key] = resource

    def undo_python(self) -> None:
        self._write(self.changes.values())

    def undo(self) -> Snapshot:
        """An edit that the run went on to use is kept. Give the others, for after the real step."""
        early = self._used_after_edit & self._edited_values.keys()
        late = Snapshot(resource for key, resource in self._edited.items() if key not in early)
        for key in early:
            self.before.put(self._edited[key], self._edited_values[key])
        self.before.restore()
        self.undo_python()
        return late

    def _refuse(self, effect: str) -> None:
        if not self.is_final:
            self.refused = self.refused or effect
            raise refusals.Refused(effect)

    def _start(self) -> None:
        self._has_turn = not self.effects.lasts and _turn.acquire(timeout=TURN_SECONDS)
        self._others = _progress_of_others()
        with pausing.untraced():
            self._python = PythonState(self.trace)
            self._named = set(self._python.slots)
            self._python.add_global_generators()  # any library may draw from them

    def _halt(self) -> None:
        is_alone = self._others == _progress_of_others() and _is_alone()
        with pausing.untraced():
            for slot in self._python.changed() if self._python else ():
                if not (is_alone or slot.key in self._named):
                    continue  # a loader has drawn meanwhile, and must not draw the same again
                if slot.is_generator:
                    slot.write(slot.value)
                if slot.is_written:
                    self.changes.setdefault(slot.key, slot)
        self._python, self._others = None, ()  # a frame would keep its locals alive
        if self._has_turn:
            self._has_turn = False
            _turn.release()

    def _on_op(self, kind: Any, inputs: Any, *_: Any, **__: Any) -> None:
        name = kind if isinstance(kind, str) else kind.decode()
        if name.startswith(("Read", "Assign", "Resource")) and not here.stopped:
            keys = set(map(id, inputs))
            self._used_after_edit |= keys & self._edited.keys()
            if name.startswith(WRITES):
                self._written |= keys

    @staticmethod
    def _write(slots: Iterable[Slot]) -> None:
        for slot in slots:
            if not slot.is_generator:  # those are put back at once
                slot.write(slot.value)


def suspended() -> AbstractContextManager[None]:
    return current.sandbox.suspended() if current.sandbox else nullcontext()


def _progress_of_others() -> tuple[object, ...]:
    """A pipeline reads ahead while the main thread goes on. For any other run, that one waits."""
    main = threading.main_thread().ident or 0
    is_beside = here.in_pipeline and main != threading.get_ident()
    frame = sys._current_frames().get(main) if is_beside else None
    return Sandbox.callbacks, frame, frame and frame.f_lasti


def _is_alone() -> bool:
    """No other thread of the script's is running Python."""
    ours = {threading.get_ident(), threading.main_thread().ident}
    ours |= {thread.ident for thread in threading.enumerate() if threads.is_unseen(thread)}
    return ours >= sys._current_frames().keys()


class _Diverted:
    """A step that is shown prints to the console, and any other nowhere. Threads go on as ever."""

    def __init__(self, stream: TextIO, shown: TextIO) -> None:
        self.stream, self._shown = stream, shown

    def write(self, text: str) -> int:
        if not current.sandbox:
            return self.stream.write(text)
        return len(text) if here.muted and not here.stopped else self._shown.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@contextmanager
def _diverted(name: str, shown: TextIO) -> Iterator[None]:
    setattr(sys, name, diverted := _Diverted(getattr(sys, name), shown))
    try:
        yield
    finally:
        if getattr(sys, name) is diverted:
            setattr(sys, name, diverted.stream)
