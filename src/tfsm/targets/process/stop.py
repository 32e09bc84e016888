"""At a Stop, say where the script is, and see that it ends.

Python runs a signal's handler only between two lines of the main thread, and so never while that
waits inside TensorFlow. The wake-up socket hears of the signal all the same.
"""

import os
import select
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tfsm.common import interrupts
from tfsm.hook.protocol import status, threads, timeouts
from tfsm.hook.protocol.console import say
from tfsm.hook.protocol.diagnostics import swallowed
from tfsm.targets import saving

HOST = "algo-1"
SCRIPTS_SHARE = 0.7  # of the time-out. The rest is for clearing up.


class Stop:
    def __init__(self, output: Path, checkpoints: Path, clear_up: Callable[[], object]) -> None:
        self._output, self._checkpoints, self._clear_up = output, checkpoints, clear_up
        self._reader, self._writer = socket.socketpair()
        self._heard: list[int] = []
        self._told, self._ended = threading.Event(), threading.Event()

    @contextmanager
    def enforced(self) -> Iterator[None]:
        """Also afterwards, as the script's threads may outlast it."""
        self._writer.setblocking(False)
        signal.set_wakeup_fd(self._writer.fileno(), warn_on_full_buffer=False)
        if hasattr(os, "register_at_fork"):  # a pool ends its workers with SIGTERM
            os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))
        threads.start_unseen(self._watch)
        try:
            with interrupts.passed_to_script(lambda: self._told.wait(2 * status.ANSWER_SECONDS)):
                yield
        finally:
            self._ended.set()

    def _count(self, seconds: float = 0) -> int:
        """Of Stops. A SIGTERM after the first is our own way to pass that on."""
        if select.select([self._reader], [], [], seconds)[0]:
            for number in self._reader.recv(256):
                if number in interrupts.SIGNALS and not (self._heard and number == signal.SIGTERM):
                    self._heard.append(number)
        return max(len(self._heard), len(interrupts.received))

    def _watch(self) -> None:
        while not self._count(seconds=0.1):  # asyncio may have taken the socket's place
            continue
        began, number = time.monotonic(), [*interrupts.received, *self._heard][0]
        with swallowed("write to the console", OSError):
            if not self._ended.is_set() and (where := status.at_stop(self._output, HOST)):
                say(where)
        self._told.set()
        is_handled = interrupts.script_handles_sigterm() or not interrupts.is_ours(number)
        has_time = True
        if is_handled and not self._ended.is_set():
            has_time = saving.wait(lambda: not self._ended.is_set(), self._checkpoints, self._count)
            began = time.monotonic()
        limit = timeouts.seconds("stop")
        time.sleep(max(began + SCRIPTS_SHARE * limit - time.monotonic(), 0) * has_time)
        code = interrupts.status([number])
        threading.Timer((1 - SCRIPTS_SHARE) * limit, os._exit, [code]).start()
        with swallowed("clear up after a script that does not end", OSError):
            self._clear_up()
            say(interrupts.STOPPED)
        os._exit(code)
