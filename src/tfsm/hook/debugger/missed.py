"""Say why a breakpoint did not stop."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..adapters import pydevd_private
from ..model import user_code
from ..model.run import Run
from ..protocol.console import say, say_once
from . import conditions

_traced: set[tuple[str, int]] = set()
_settled: set[str] = set()  # reached with values, or explained


def traced(file: str, lines: Iterable[int]) -> None:
    _traced.update((user_code.canonical(file), line) for line in lines)


def reached(file: str, line: int) -> None:
    _traced.discard((user_code.canonical(file), line))
    _settled.add(user_code.short(file, line))


def explain(place: str, why: str) -> None:
    """`why` follows "cannot stop"."""
    _settled.add(place)
    say_once(f"The breakpoint at {place} cannot stop{why}")


def each_breakpoint() -> Iterator[tuple[str, int, str]]:
    """Its canonical file, its line, and its name in a message. Not one that rests at this step."""
    table = conditions.breakpoints() or {}
    for file in pydevd_private.files_with_breakpoints() if table else ():
        for line in sorted(table.get(user_code.canonical(file), ())):
            yield user_code.canonical(file), line, user_code.short(file, line)


def report(run: Run) -> None:
    """For the end of the script."""
    if run.is_early():  # --from-step has its own line
        return
    for file, line, place in each_breakpoint():
        if (file, line) in _traced and place not in _settled:
            say(
                f"The breakpoint at {place} never stopped: its code was only traced into a graph, "
                "and that line did not run with real values. symbolic_stops = true in tfsm.toml "
                "stops while it is traced."
            )
