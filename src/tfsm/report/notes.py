"""Read the hosts' notes while the script runs, so that the report is there at the stop."""

import json
import os
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tfsm.common import not_pydevd
from tfsm.hook.protocol import diagnostics, findings, threads
from tfsm.hook.protocol.console import say
from tfsm.hook.protocol.options import Options

PAGE = "report.html"
POLL_SECONDS = 0.3
Note = dict[str, Any]


def read(output: Path) -> list[Note]:
    """Most likely cause first. What several hosts found counts once."""
    found: dict[object, Note] = {}
    for file in _files(output):
        for note in json.loads(file.read_bytes()):
            found.setdefault((note["rule"], note["file"], note["line"]), note)
    return sorted(found.values(), key=lambda n: (findings.RULES.index(n["rule"]), n["step"]))


def write_list(output: Path, notes: list[Note]) -> None:
    listed = [{name: note[name] for name in findings.FIELDS} for note in notes]
    (output / findings.FILE).write_text(json.dumps(listed, indent=2) + "\n", encoding="utf-8")


@contextmanager
def followed(output: Path, options: Options) -> Iterator[None]:
    is_quiet = options.stop_on_nan or bool(options.replay)  # its last line stays the last
    follower, ended = _Follower(output, is_quiet), threading.Event()

    def follow() -> None:
        while not ended.wait(POLL_SECONDS):
            follower.catch_up()

    threads.start_unseen(follow)
    try:
        yield
    finally:
        ended.set()
        follower.catch_up()
        for file in _files(output):
            file.unlink()


class _Follower:
    def __init__(self, output: Path, is_quiet: bool) -> None:
        self._is_quiet = is_quiet
        self._output, self._lock = output, threading.Lock()
        self._environment = dict(os.environ)  # on the process target, the script changes it
        self._drawn: list[int] = []

    def catch_up(self) -> None:
        with self._lock, diagnostics.swallowed("read the findings", OSError, ValueError):
            sizes = [file.stat().st_size for file in _files(self._output)]
            if sizes and sizes != self._drawn:
                self._drawn = sizes
                write_list(self._output, read(self._output))
                self._draw()

    def _draw(self) -> None:
        """In a child, since the launcher may be under a debugger, or be the script's process."""
        child = subprocess.run(
            not_pydevd.command("tfsm.report.page", str(self._output)),
            env=self._environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        if child.returncode:
            problem = RuntimeError(child.stderr.decode(errors="replace"))
            diagnostics.note(f"Could not draw {PAGE}", problem)
            say(f"{PAGE} could not be drawn. The cause is in {diagnostics.location()}")
        elif not self._is_quiet:
            say(f"The report is {(self._output / PAGE).as_uri()}")


def _files(output: Path) -> list[Path]:
    return sorted(output.glob(f"{findings.NOTES}*.json"))
