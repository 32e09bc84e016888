"""Change other libraries' attributes in a way that can be undone."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ..protocol import diagnostics, state
from ..protocol.console import say_once

Wrapper = Callable[..., Any]  # called with the original, then the original's arguments
_INHERITED = object()
_replaced: list[tuple[object, str, object]] = []  # owner, name and what it held
wrapped_code: set[object] = set()  # of each original


def replace(owner: object, name: str, value: object) -> None:
    earlier = vars(owner).get(name, _INHERITED)
    setattr(owner, name, value)
    _replaced.append((owner, name, earlier))


def wrap(owner: object, name: str, wrapper: Wrapper, parameters: str = "") -> None:
    """`parameters` are the original's first ones, where the wrapper relies on them."""
    original = getattr(owner, name)
    if expected := parameters.split():
        found = list(inspect.signature(original).parameters)
        if found[: len(expected)] != expected:
            raise AttributeError(f"{name} now takes {', '.join(found)}")

    @functools.wraps(original)
    def wrapped(*arguments: Any, **keywords: Any) -> Any:
        return wrapper(original, *arguments, **keywords)

    vars(wrapped)["autograph_info__"] = None  # AutoGraph must not rewrite it
    replace(owner, name, wrapped)
    wrapped_code.add(getattr(original, "__code__", None))


def uninstall(keep: int = 0) -> None:
    """Undo all but the first `keep` patches, the latest first."""
    while len(_replaced) > keep:
        owner, name, earlier = _replaced.pop()
        if earlier is _INHERITED:
            delattr(owner, name)
        else:
            setattr(owner, name, earlier)


@contextmanager
def feature(name: str) -> Iterator[None]:
    """A missing private name turns one feature off, whole, and training goes on."""
    before = len(_replaced)
    try:
        yield
    except (AttributeError, ImportError) as error:
        uninstall(keep=before)
        diagnostics.note(f"Turned off {name}", error)
        if state.is_for_the_record:
            state.stop_recording(f"The recorder does not know these library versions ({error})")
        else:
            say_once(f"Off with these library versions: {name} ({error}).")
