"""Stop in traced code: run it eagerly for its breakpoints, undo that, and let the graph run.

Only the graph gives an undisturbed run's numbers. It rounds otherwise (x / 50 becomes x * 0.02),
its random ops have their own streams, and it holds Python's values as they were when traced.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..debugger import failures, missed
from ..model import user_code, values
from ..protocol import diagnostics
from ..protocol.console import say_once
from . import op_log
from .python_state import PLAIN, PythonState
from .refusals import Refused
from .sandbox import Sandbox
from .snapshot import SMALL, Snapshot

NOT_THOSE = "The values at a stop there are not the ones that train"
# Shares of a result's size. A lesser difference is rounding.
WITH_A_SUSPECT, WITHOUT = 1e-4, 0.05
NAMED_LINES = 3


class BreakpointRun:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox, self.place = sandbox, sandbox.trace.breakpoint()
        self.result: Any = None
        self.error: Exception | None = None
        self.is_true = True  # its values are those that train
        self._small_writes = Snapshot()
        self._late_edits = Snapshot()

    @property
    def is_kept(self) -> bool:
        """Does the eager run count, in place of the graph's?"""
        if self.sandbox.has_edited_python:
            return True
        return bool(self.sandbox.effects.lasts) and not self._is_graph_only

    @property
    def _is_graph_only(self) -> bool:
        return self.error is not None and not isinstance(self.error, tf.errors.OpError)

    def run(self, eagerly: Callable[[], Any]) -> None:
        """Unless it is kept, it is undone."""
        self._warn()
        try:
            with op_log.paused(), self.sandbox.trace.filling_gaps(), self.sandbox.running():
                self.result = eagerly()
        except Refused:
            pass
        except Exception as error:
            self.error = error
        except BaseException:  # after Stop, the script may still save its weights
            self.sandbox.undo().restore()
            raise
        if self.is_kept:
            self.sandbox.undo_python()
            return
        self._small_writes = Snapshot(r for r in self.sandbox.before.resources if r.size <= SMALL)
        self._late_edits = self.sandbox.undo()

    def kept_result(self) -> Any:
        if self.error:
            raise self.error
        return self.result

    def conclude(self, result: Any) -> None:
        """Once the graph has given its result."""
        if refused := self.sandbox.refused:
            self.is_true = False
            why = f" if it comes after the code that {refused}, which must not happen twice."
            missed.explain(self.place, why)
        elif self.error:
            self._explain_error(self.error)
        elif not self.sandbox.edited:
            self._compare(result)
        self._late_edits.restore()

    def _warn(self) -> None:
        effects = self.sandbox.effects
        if effects.lasts:
            say_once(
                f"The code around {self.place} {effects.lasts}, which cannot be undone. So its "
                "eager run counts in place of the graph's, and may round or draw otherwise."
            )
            return
        if effects.calls_python:
            say_once(
                f"Code that {effects.calls_python} has to run once more than it would. Your own "
                "values are put back, but not those that a library keeps."
            )
        if effects.draws:
            self.is_true = False
            say_once(
                f"The code around {self.place} {effects.draws}, which gives other numbers eagerly. "
                f"{NOT_THOSE}. keras.random and tf.random.stateless_* give the same."
            )

    def _explain_error(self, error: Exception) -> None:
        diagnostics.note("Could not run a graph's code eagerly", error)
        self.is_true = False
        stack = failures.user_stack(failures.unwrapped(error))
        where = f" at {user_code.short(stack[0].file, stack[0].line)}" if stack else ""
        missed.explain(
            self.place,
            f" if it comes after the code{where}, which runs only as a graph "
            f"({diagnostics.describe(error)}). The graph has taken over.",
        )

    def _agrees(self, result: Any, tolerance: float) -> bool:
        if any(leaf.dtype.is_floating for leaf in values.leaves(result)):
            return values.are_close(self.result, result, tolerance)
        # Not all need to: Adam magnifies the rounding of a gradient that should be zero.
        written = [pair for pair in self._small_writes.pairs if pair[1].dtype.is_floating]
        differing = sum(not values.are_close(old, new.read(), tolerance) for old, new in written)
        return differing <= len(written) / 2

    def _compare(self, result: Any) -> None:
        python = PythonState(self.sandbox.trace)
        changes, frozen = self.sandbox.changes.values(), self.sandbox.effects.frozen
        drawn = [slot.name for slot in changes if slot.is_generator and slot.name]
        suspects = [slot.name for slot in changes if isinstance(slot.value, PLAIN)]
        suspects += [
            slot.name
            for key, slot in python.slots.items()
            if key in frozen and isinstance(slot.value, PLAIN) and slot.value != frozen[key]
        ]
        suspects += [slot.name for slot in changes]
        tolerance = WITH_A_SUSPECT if suspects else WITHOUT
        if not drawn and (not self.is_true or self._agrees(result, tolerance)):
            return
        self.is_true = False
        if not suspects:
            say_once(
                f"The code around {self.place} gives other results eagerly than as a graph, which "
                f"holds Python's values, such as the time, as they were when traced. {NOT_THOSE}."
            )
            return
        name = (drawn or suspects)[0]
        lines = list(dict.fromkeys(python.mentions.places.get(name, ())))[:NAMED_LINES]
        say_once(
            f"The graph froze `{name}`{' at ' * bool(lines)}{', '.join(lines)}: that Python ran "
            f"only when it was traced. {NOT_THOSE}. A tf.Variable or keras.random would change at "
            "each step."
        )
