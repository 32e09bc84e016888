"""End the script at a Stop: soon, or after SageMaker's grace if it handles SIGTERM."""

from __future__ import annotations

import mmap
import os
import signal
import threading
from pathlib import Path
from typing import Any

from ..adapters import patches
from ..protocol import status, timeouts
from ..protocol.diagnostics import swallowed
from ..protocol.job import SAVING

GRACE_SECONDS = timeouts.seconds("kill")


class Stopper:
    """It is made before the fork, so that both processes share its one byte."""

    def __init__(self, folder: Path, host: str) -> None:
        self.worker = 0
        self.console: int | None = None  # the script's, while it runs
        self._folder, self._host = folder, host
        # It tells the launcher and the link that the script is saving.
        self._mark = folder / f"{SAVING}{host}"
        self._handles_sigterm = mmap.mmap(-1, 1)
        self._lock = threading.Lock()
        self._begun = False

    def watch_handlers(self) -> None:
        """In the script's process. The kernel's list would not do: TensorFlow has a handler too."""
        script = os.getpid()

        def set_and_note(original: Any, *arguments: Any, **keywords: Any) -> Any:
            earlier = original(*arguments, **keywords)
            if os.getpid() == script:
                self._handles_sigterm[0] = callable(signal.getsignal(signal.SIGTERM))
            return earlier

        patches.wrap(signal, "signal", set_and_note)

    def begin(self) -> bool:
        """Say whether this call was the first."""
        with self._lock:
            if self._begun:
                return False
            self._begun, seconds = True, GRACE_SECONDS
            if self.console and (where := status.at_stop(self._folder, self._host)):
                with swallowed("say where the script was", OSError):
                    os.write(self.console, f"tfsm: {where}\n".encode(errors="replace"))
            if self._handles_sigterm[0]:
                # To the script alone, as on SageMaker: forked workers would all save at once.
                with swallowed("tell the script to save", OSError):
                    os.kill(self.worker, signal.SIGTERM)
                    seconds += timeouts.seconds("save")  # a living launcher ends it first
                    self._mark.touch()
            else:
                self._signal_all(signal.SIGTERM)
        timer = threading.Timer(seconds, self.kill)
        timer.daemon = True
        timer.start()
        return True

    @property
    def has_begun(self) -> bool:
        return self._begun

    def kill(self) -> None:
        with self._lock:
            self._begun = True
            self._signal_all(signal.SIGKILL)
            if self.console:  # the launcher reads it to its end
                os.close(self.console)
                self.console = None

    def remove_mark(self) -> None:
        with swallowed("remove the mark of saving", OSError):
            self._mark.unlink(missing_ok=True)

    def _signal_all(self, number: int) -> None:
        try:
            os.killpg(self.worker, number)
        except ProcessLookupError:  # all have ended
            return
