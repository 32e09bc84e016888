"""Copy all that this process prints into a log, through a child that outlives a crash."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tfsm.common import not_pydevd
from tfsm.hook.protocol import diagnostics, secrets, status, timeouts
from tfsm.hook.protocol.console import say
from tfsm.hook.protocol.diagnostics import swallowed
from tfsm.targets.transcript import Transcript


@contextmanager
def logged_to(log: Path) -> Iterator[None]:
    running = log.with_name(".running")
    running.touch()
    log.touch()
    read_end, write_end = os.pipe()
    command = not_pydevd.command(__name__, str(log), str(running))
    child = subprocess.Popen(command, stdin=read_end, start_new_session=True)
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    for descriptor in saved:
        os.dup2(write_end, descriptor)
    os.close(read_end)
    os.close(write_end)
    try:
        with _reopened("stdout", 1), _reopened("stderr", 2):
            yield
    finally:
        running.unlink(missing_ok=True)
        for descriptor, original in saved.items():
            os.dup2(original, descriptor)
            os.close(original)
        # A child of the script may still hold the pipe.
        with swallowed("wait for the last output", subprocess.TimeoutExpired):
            child.wait(timeouts.seconds("stop"))


@contextmanager
def _reopened(name: str, descriptor: int) -> Iterator[None]:
    """On Windows, a stream that was opened on a console cannot write to a pipe: CPython's 74740."""
    stream = earlier = getattr(sys, name)
    if earlier.isatty():  # only that kind of stream still says so
        stream = open(descriptor, "w", 1, "utf-8", "backslashreplace", closefd=False)  # noqa: SIM115
    names = [each for each in (name, f"__{name}__") if getattr(sys, each) is earlier]
    vars(sys).update(dict.fromkeys(names, stream))
    try:
        yield
    finally:
        if not stream.closed:
            stream.flush()
        vars(sys).update(dict.fromkeys(names, earlier))


def main(log: Path, running: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    diagnostics.write_to(log.with_name(diagnostics.FILE))
    transcript = Transcript(log, secrets.replacements(os.environ))
    with open(0, "rb", buffering=0) as stream:
        transcript.copy(stream)
    if running.exists():
        running.unlink()
        if crash := re.search(
            rb"(?:Fatal Python error|fatal exception): ([\w ]+)", transcript.tail
        ):
            say(f"The script crashed: {crash[1].decode()}. The stack above shows where.")
        else:
            killed = (
                "The script was killed or ended abruptly. If you did not stop it, check memory."
            )
            say(f"{killed} {status.last_seen(log.parent)}".strip())


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
