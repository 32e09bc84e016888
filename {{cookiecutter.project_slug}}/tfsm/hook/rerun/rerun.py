"""The one way to run code again: eagerly and aside, with all that it changes put back."""

from __future__ import annotations

import io
import logging
import re
import sys
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import (
    AbstractContextManager,
    contextmanager,
    nullcontext,
    redirect_stderr,
    redirect_stdout,
)
from typing import Any, ClassVar, TextIO

from ..adapters import keras_private, pausing, tf_private
from ..debugger import values
from ..protocol import diagnostics, state
from ..protocol.console import say_once
from ..tracing.functions import Call
from ..tracing.traces import Trace
from . import roles, safety, snapshot
from .evidence import WRITES, Evidence, LayerCall
from .python_state import PythonState, Slot
from .snapshot import Resource, Snapshot

# Runs on several threads would take each other's changes for their own. A pipeline's run may be
# waited for by one that has the turn, so nobody waits for long.
_turn = threading.Lock()
TURN_SECONDS = 5
COLOURS = r"\x1b\[[0-9;]*m"  # Keras puts them in its messages


class Aside:
    under_way: ClassVar[set[Aside]] = set()  # on any thread

    def __init__(self, trace: Trace, graph: Any, written: Iterable[Resource] = ()) -> None:
        self.trace, self.effects = trace, safety.effects(trace, graph)
        self.before = Snapshot(written)
        self.changes: dict[tuple[int, str], Slot] = {}  # to Python, each with its first value
        self.has_edited_python = False  # a local, or an attribute
        self._edited: dict[int, Resource] = {}  # variables
        self._edited_values: dict[int, Any] = {}  # of those that the run has not yet written
        self._used_after_edit: set[int] = set()
        self._written: set[int] = set()
        self._python: PythonState | None = None
        self._has_turn = False

    @property
    def edited(self) -> list[Resource]:
        return list(self._edited.values())

    @contextmanager
    def running(self) -> Iterator[None]:
        self._start()
        Aside.under_way.add(self)
        try:
            with state.setting(aside=self, eager=True), tf_private.op_callback(self._on_op):
                yield
        finally:
            Aside.under_way.discard(self)
            self._halt()

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """For a stop. What changes in it is an edit, or the work of another thread."""
        self._halt()
        try:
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
            if state.here.stopped:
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

    def _start(self) -> None:
        self._has_turn = not self.effects.lasts and _turn.acquire(timeout=TURN_SECONDS)
        with pausing.untraced():
            self._python = PythonState(self.trace)
            if self.effects.calls_python:  # which may draw inside any library
                self._python.add_global_generators()

    def _halt(self) -> None:
        with pausing.untraced():
            for slot in self._python.changed() if self._python else ():
                if slot.is_generator:
                    slot.write(slot.value)
                if slot.is_written:
                    self.changes.setdefault(slot.key, slot)
        self._python = None
        if self._has_turn:
            self._has_turn = False
            _turn.release()

    def _on_op(self, kind: Any, inputs: Any, *_: Any, **__: Any) -> None:
        name = kind if isinstance(kind, str) else kind.decode()
        if name.startswith(("Read", "Assign", "Resource")) and not state.here.stopped:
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
    return state.here.aside.suspended() if state.here.aside else nullcontext()


class _Enough(BaseException):
    """Ends a replay that has shown what was asked."""


class _Look(Evidence):
    """A step's forward pass and gradients, with no update where that can be left out."""

    has_gradient_ops = False

    def add_gradients(self, losses: list[Any], gradients: values.Pairs) -> None:
        super().add_gradients(losses, gradients)
        if self.ends_early:
            raise _Enough


class Glance(_Look):
    """The same without its ops."""

    def recording(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return state.setting(evidence=self)


class Entrance(_Look):
    """A model as far as its first layer with a kernel."""

    def add_layer(self, call: LayerCall) -> None:
        if any(len(weight.shape) > 1 for weight in call.layer.weights):
            if self.ends_early:
                raise _Enough
            state.here.evidence = None  # a real call goes on, unrecorded


def replay(call: Call, batch: Any) -> Evidence:
    """Run a call from the variables as they are, with no stops, and record its ops."""
    evidence = Evidence(batch)
    (_run_harmlessly if state.job.only_records else _run_unseen)(call, evidence)
    return evidence


def look(call: Call, batch: Any, with_ops: bool) -> Evidence:
    """The same for a call that may well be sound, and so must be left as it is."""
    evidence = (_Look if with_ops else Glance)(batch)
    evidence.ends_early = call.trace.gradients <= 1
    _run_harmlessly(call, evidence)
    return evidence


def enter(call: Call, batch: Any) -> Evidence:
    evidence = Entrance(batch)
    evidence.ends_early = True
    _run_harmlessly(call, evidence)
    return evidence


def glance(call: Call, to_the_end: bool, may_draw: bool = False) -> Evidence:
    """The same for the Variables pane. To the end, it measures how each weight has moved."""
    safety.require_eager_run(call)
    if not may_draw and (effect := safety.effects(call.trace, call.graph).draws):
        raise safety.Unrepeatable(f"it {effect}")
    evidence = Glance(None)
    evidence.ends_early = not to_the_end and call.trace.gradients == 1
    evidence.moves = {} if to_the_end else None
    # In another thread, out of sight of the tape and the replica that may be open in this one.
    with ThreadPoolExecutor(1, initializer=keras_private.threads_settings()) as pool:
        aside = pool.submit(_run_harmlessly, call, evidence).result()
    if any(slot.is_generator for slot in aside.changes.values()):
        raise safety.Unrepeatable("its Python draws random numbers, which the graph froze")
    return evidence


def fail_again(call: Call, evidence: Evidence | None = None) -> Exception | None:
    """Give the error of an eager run, whose frames hold the user's locals."""
    try:
        _run_unseen(call, evidence or Glance(None))
    except safety.Unrepeatable as problem:
        return problem.__cause__ if isinstance(problem.__cause__, Exception) else None
    return None


def _run_harmlessly(call: Call, evidence: Evidence) -> Aside:
    """It repeats no side effect at all."""
    effects = safety.effects(call.trace, call.graph)
    if effect := effects.calls_python or effects.uses_streams:
        raise safety.Unrepeatable(f"it {effect}")
    quiet, level = redirect_stderr(_Unseen(sys.stderr)), logging.root.manager.disable
    logging.disable()
    try:
        with keras_private.keeping_losses(call.trace.layers.values()), quiet:
            return _run_unseen(call, evidence)
    finally:
        logging.disable(level)


def _run_unseen(call: Call, evidence: Evidence) -> Aside:
    safety.require_eager_run(call)
    written = safety.variables(call)[1]
    if evidence.ends_early:  # to read a table can be to copy it
        written = [resource for resource in written if resource.size <= snapshot.SMALL]
    aside = Aside(call.trace, call.graph, written)
    warn_of_repeats(aside.effects)
    quiet = redirect_stdout(_Unseen(sys.stdout))
    try:
        with pausing.untraced(), state.setting(muted=True), quiet:
            with aside.running(), evidence.recording():
                evidence.result = call.run_eagerly()
            evidence.outputs = values.leaves(logged_loss(evidence.result) or evidence.result)
            evidence.damaged = damaged(written)
            if evidence.moves is not None:
                evidence.moves = aside.before.moves()
    except _Enough:
        pass
    except Exception as error:
        diagnostics.note("Could not run a step eagerly", error)
        raise safety.Unrepeatable(f"it fails when it runs eagerly ({describe(error)})") from error
    finally:
        aside.undo()
    return aside


def logged_loss(result: Any) -> list[Any]:
    """Of Keras's logs. Its metrics may well be NaN."""
    return values.leaves(result["loss"]) if isinstance(result, dict) and "loss" in result else []


def damaged(things: Iterable[Resource]) -> values.Pairs:
    watched = (r for r in things if r.is_weight or roles.is_statistic(r))
    weights = ((resource.read(), resource.variable) for resource in watched)
    return [(value, variable) for value, variable in weights if values.flaw(value)]


def warn_of_repeats(effects: safety.Effects) -> None:
    if effect := effects.uses_streams or effects.calls_python:
        say_once(
            f"Code that {effect} has to run once more than it would. Variables, attributes, lists "
            "and random generators are put back, but any other side effect cannot be undone."
        )


def describe(error: BaseException) -> str:
    words = [line for line in str(error).splitlines() if line.strip()]
    text = next((line for line in words if "encountered when calling" not in line), "")
    return f"{type(error).__name__}: {re.sub(COLOURS, '', text).strip()[:120]}"


class _Unseen(io.TextIOBase):
    """Drops what a replay prints, and passes on what other threads do."""

    def __init__(self, shown: TextIO) -> None:
        self._shown = shown

    def write(self, text: str) -> int:
        return len(text) if state.here.aside else self._shown.write(text)

    def flush(self) -> None:
        self._shown.flush()
