"""Lets an upper room keep something for as long as an object of a lower one lives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


class Stash:
    def __init__(self) -> None:
        self._items: dict[object, Any] = {}

    def of(self, kind: Callable[..., T], *arguments: Any) -> T:
        """Made from the arguments when it is first asked for."""
        if kind not in self._items:
            self._items[kind] = kind(*arguments)
        item: T = self._items[kind]
        return item
