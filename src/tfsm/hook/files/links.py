"""Replace a link to one of the user's files with a copy, before the script writes to it."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable

from . import copies
from .writes import Change, located

MOST_HOPS = 40  # as the system allows


class Links:
    def __init__(self, places: Iterable[str]) -> None:
        self._places = tuple(os.path.join(os.path.realpath(place), "") for place in places)

    def before(self, changes: dict[Change, str]) -> None:
        if path := changes.get(Change.CONTENT):
            self._replace(path)
        path, target = changes.get(Change.MOVE), changes.get(Change.NAME)
        if path and target and self._is_inside(path) and not self._is_inside(target):
            self._replace(path)  # out there, we could not tell it from the script's own links
            for folder, _, names in os.walk(path):
                for name in names:
                    self._replace(os.path.join(folder, name))

    def _is_inside(self, path: str) -> bool:
        return os.path.join(located(path), "").startswith(self._places)

    def _replace(self, path: str) -> None:
        """It may be the script's own link that leads to ours."""
        if not os.path.isfile(path):
            return
        for _ in range(MOST_HOPS):
            path = located(path)
            if not os.path.islink(path):
                break
            target = os.path.join(os.path.dirname(path), os.readlink(path))
            if self._is_inside(path) and not self._is_inside(target):
                break
            path = target
        if self._is_inside(path) and (os.path.islink(path) or os.stat(path).st_nlink > 1):
            copy = os.path.join(os.path.dirname(path), f".{os.getpid()}-{threading.get_ident()}")
            copies.duplicate(path, copy)
            os.replace(copy, path)
