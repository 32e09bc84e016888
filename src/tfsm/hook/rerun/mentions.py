"""The names that the user's code mentions, and where."""

from __future__ import annotations

import dis
import functools
from collections.abc import Iterable
from types import CodeType

from ..model import user_code

ATTRIBUTE_READS = ("LOAD_ATTR", "LOAD_METHOD")
READS = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_FAST_BORROW")
STORES = ("STORE_ATTR", "STORE_GLOBAL", "STORE_DEREF", "DELETE_ATTR")


class Mentions:
    def __init__(self, codes: Iterable[CodeType]) -> None:
        self.places: dict[str, list[str]] = {}  # by name, and by chain such as "np.random.rand"
        self.stored: set[str] = set()
        self.codes: set[CodeType] = set()
        for code in codes:
            self.add(code)

    def add(self, code: CodeType) -> None:
        if code not in self.codes:
            self.codes.add(code)
            for name, line, is_stored in _read(code):
                self.places.setdefault(name, []).append(user_code.short(code.co_filename, line))
                if is_stored:
                    self.stored.add(name)
            for constant in code.co_consts:
                if isinstance(constant, CodeType):
                    self.add(constant)

    def after(self, chain: str) -> list[str]:
        """The attributes that are read right after it."""
        parts = (name.rpartition(".") for name in self.places)
        return [last for first, _, last in parts if first == chain]


@functools.cache
def _read(code: CodeType) -> list[tuple[str, int, bool]]:
    found, chain, line = [], "", code.co_firstlineno
    starts = dict(dis.findlinestarts(code))
    for instruction in dis.get_instructions(code):
        line = starts.get(instruction.offset) or line
        kind, name = instruction.opname, instruction.argval
        if kind in ATTRIBUTE_READS:
            chain = f"{chain}.{name}"
            found += [(name, line, False), (chain, line, False)]
        elif kind != "EXTENDED_ARG":
            chain = name if kind in READS else ""
            if kind in READS or kind in STORES:
                found.append((name, line, kind in STORES))
    return found
