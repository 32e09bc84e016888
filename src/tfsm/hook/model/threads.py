"""What each thread is doing."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

_states: list[ThreadState] = []


class ThreadState(threading.local):
    """A subclass declares fields with their defaults, and has one instance."""

    def __init__(self) -> None:
        if self not in _states:  # it is called anew on each thread
            _states.append(self)

    def set(self, **values: Any) -> _Setting:
        """For the length of a block."""
        return _Setting(self, values)


class _Setting:  # not by @contextmanager, which takes thrice as long at each step
    def __init__(self, state: ThreadState, values: dict[str, Any]) -> None:
        self._state, self._values = state, values

    def __enter__(self) -> None:
        self._earlier = {name: getattr(self._state, name) for name in self._values}
        vars(self._state).update(self._values)

    def __exit__(self, *_: object) -> None:
        vars(self._state).update(self._earlier)


def carried_over() -> Callable[[], AbstractContextManager[None]]:
    """For another thread that goes on with what this one is doing, as a replica's does."""
    fields = [(state, dict(vars(state))) for state in _states]

    @contextmanager
    def take_over() -> Iterator[None]:
        with ExitStack() as stack:
            for state, values in fields:
                stack.enter_context(state.set(**values))
            yield

    return take_over


class _Here(ThreadState):
    muted = False  # a step runs again, or the IDE is evaluating: no stops, no step counting
    stopped = False  # the IDE holds this thread, so any change is the user's edit
    eager = False  # every tf.function runs eagerly
    profiled = False  # a profile function of ours must see the user's code
    in_step = False
    in_pipeline = False
    phase = ""  # Keras's "fit", "evaluate" or "predict"
    turn: object = None  # stands for one batch of fit(), or one run of all replicas


here = _Here()
