"""A log of each error that the tool went past, for users to send in.

The launcher, its children and the hook all append to the run's one file. It does without
`logging`, whose configuration belongs to the script.
"""

from __future__ import annotations

import re
import textwrap
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .console import say

FILE = "diagnostics.log"
COLOURS = r"\x1b\[[0-9;]*m"  # Keras puts them in its messages


_file: Path | None = None
_entries: dict[str, str] = {}  # this process's, by their first line: a retry adds none


@contextmanager
def swallowed(attempt: str, *kinds: type[BaseException]) -> Iterator[None]:
    """Log these errors and go on. `attempt` follows "Could not"."""
    try:
        yield
    except kinds as error:
        note(f"Could not {attempt}", error)


def note(what: str, error: BaseException) -> None:
    summary = _fit_to_send(" ".join(f"{what}: {type(error).__name__}: {error}".split()))
    if summary not in _entries:
        stack = "".join(traceback.format_exception(type(error), error, error.__traceback__))
        moment = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime())
        _entries[summary] = f"{summary}\n" + textwrap.indent(
            f"{moment}\n{_fit_to_send(stack)}", "    "
        )
        _append(_entries[summary])


def describe(error: BaseException) -> str:
    """In one short line."""
    words = [line for line in str(error).splitlines() if line.strip()]
    text = next((line for line in words if "encountered when calling" not in line), "")
    return f"{type(error).__name__}: {re.sub(COLOURS, '', text).strip()[:120]}"


def write_to(file: str | Path) -> None:
    """This process's earlier entries go there too."""
    global _file
    _file = Path(file)
    present = summaries(_file)
    for summary, entry in list(_entries.items()):
        if summary not in present:
            _append(entry)


def location() -> Path | None:
    return _file


def summaries(file: Path) -> list[str]:
    """The first line of each entry."""
    try:
        return re.findall(r"(?m)^\w.*", file.read_text(encoding="utf-8", errors="replace"))
    except OSError:  # as a rule, nothing has been written yet
        return []


def show() -> None:
    if lines := dict.fromkeys([*(summaries(_file) if _file else ()), *_entries]):
        say("\n  ".join([f"The diagnostic log, which is in full in {_file}:", *lines]))


def _fit_to_send(text: str) -> str:
    """An address may hold a password."""
    return re.sub(r"(?<=://)[^/\s]*@", "******@", text).encode(errors="backslashreplace").decode()


def _append(entry: str) -> None:
    if not _file:
        return
    try:
        _file.parent.mkdir(exist_ok=True)
        with _file.open("a", encoding="utf-8") as stream:
            stream.write(entry)
    except OSError:  # there is nowhere left to record this, and `show` still has the entry
        return
