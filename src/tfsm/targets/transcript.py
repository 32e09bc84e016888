"""Copy a script's output to the console and the log: live, whole, and as bytes."""

import re
import sys
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from tfsm.common import os_errors
from tfsm.hook.protocol import console
from tfsm.hook.protocol.console import say
from tfsm.hook.protocol.diagnostics import swallowed

CHUNK = 65536


class Transcript:
    def __init__(self, log: Path, replacements: dict[bytes, bytes] | None = None) -> None:
        self._log = log.open("ab", buffering=0)
        self._replacements = replacements or {}
        self._lock = threading.Lock()
        self.tail = b""

    def copy(self, stream: IO[bytes], label: str = "") -> None:
        """`stream` is unbuffered, so that a read returns whatever has arrived."""
        chunks = replaced(iter(lambda: stream.read(CHUNK), b""), self._replacements)
        for chunk in labelled(chunks, f"[{label}] ".encode()) if label else chunks:
            self.write(chunk)

    def write(self, chunk: bytes) -> None:
        with self._lock:
            self.tail = (self.tail + chunk)[-CHUNK:]
            with swallowed("write to the console", OSError):  # as after `| head`
                sys.stdout.buffer.write(chunk)
                sys.stdout.buffer.flush()
            console.copy(chunk)
            if not self._log.closed:
                try:
                    self._log.write(chunk)
                except OSError as error:
                    say(f"{self._log.name} ends here: {error.strerror}. {os_errors.fix_for(error)}")
                    self._log.close()

    def close(self) -> None:
        with self._lock:
            self._log.close()


def replaced(chunks: Iterable[bytes], replacements: dict[bytes, bytes]) -> Iterator[bytes]:
    """Replace across chunk boundaries, holding back only what may be the start of a match."""
    if not replacements:
        yield from chunks
        return
    keys = sorted(replacements, key=len, reverse=True)
    pattern = re.compile(b"|".join(map(re.escape, keys)))
    held = b""
    for chunk in chunks:
        data = held + chunk
        matched = max((match.end() for match in pattern.finditer(data)), default=0)
        starts = range(max(matched, len(data) - len(keys[0]) + 1), len(data))
        cut = next((i for i in starts if any(k.startswith(data[i:]) for k in keys)), len(data))
        held = data[cut:]
        yield pattern.sub(lambda match: replacements[match[0]], data[:cut])
    yield held


def labelled(chunks: Iterable[bytes], label: bytes) -> Iterator[bytes]:
    """Give whole lines, so that several hosts do not write into one."""
    held = b""
    for chunk in chunks:
        lines = (held + chunk).splitlines(keepends=True)
        unfinished = lines and not lines[-1].endswith(b"\n") and len(lines[-1]) < CHUNK
        held = lines.pop() if unfinished else b""
        yield b"".join(label + line for line in lines)
    if held:
        yield label + held + b"\n"
