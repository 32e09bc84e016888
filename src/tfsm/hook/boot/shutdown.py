"""Wait for the script's threads and run its exit handlers, so that our last words come last."""

from __future__ import annotations

import atexit
import sys
import threading
from collections.abc import Callable
from typing import Any

from ..adapters import patches
from ..debugger import failures
from ..model import places, user_code


class Shutdown:
    """Libraries' handlers stay with Python, as they take away what the last checks need."""

    def __init__(self) -> None:
        self._handlers: list[tuple[Callable[..., object], Any, Any]] = []
        self._register, self._is_over = atexit.register, False
        patches.wrap(atexit, "register", self._keep)
        patches.wrap(atexit, "unregister", self._drop)

    def run(self) -> None:
        others = (t for t in threading.enumerate() if t is not threading.current_thread())
        if any(not thread.daemon for thread in others):
            vars(threading)["_shutdown"]()  # it also ends the workers of concurrent.futures
        while self._handlers:
            function, arguments, keywords = self._handlers.pop()
            try:
                function(*arguments, **keywords)
            except (Exception, SystemExit) as error:
                print(f"Exception ignored in atexit callback: {function!r}", file=sys.stderr)
                failures.show(error)

    def leave_the_rest_to_python(self) -> None:
        self._is_over = True
        for function, arguments, keywords in self._handlers:
            self._register(function, *arguments, **keywords)

    def _keep(self, original: Any, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        caller = places.first_not_ours(sys._getframe())
        if self._is_over or not (caller and user_code.is_users(caller.f_code.co_filename)):
            return original(function, *arguments, **keywords)
        self._handlers.append((function, arguments, keywords))
        return function

    def _drop(self, original: Any, function: Any) -> None:
        self._handlers = [handler for handler in self._handlers if handler[0] != function]
        original(function)
