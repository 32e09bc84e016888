"""Refuse what a sandbox could not undo, at the moment at which Python tries it.

An audit hook sees files being opened, processes and connections. A profile function sees calls on
what is open already.
"""

from __future__ import annotations

import functools
import io
import os
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from ..model import places, user_code
from ..model.threads import ThreadState

WRITES, STARTS, CONNECTS = "writes a file", "starts or signals a process", "uses a connection"
QUEUES, QUERIES = "uses a queue", "uses a database"
_FILES = "remove rename mkdir rmdir truncate link symlink chmod chown utime".split()  # noqa: SIM905
_PROCESSES = "system exec fork forkpty posix_spawn spawn startfile kill killpg".split()  # noqa: SIM905
AUDITED = {
    "open": WRITES,
    **{f"os.{name}": WRITES for name in _FILES},
    **{f"os.{name}": STARTS for name in _PROCESSES},
    "subprocess.Popen": STARTS,
    **{f"socket.{name}": CONNECTS for name in ("connect", "bind", "sendto", "getaddrinfo")},
    "sqlite3.connect": QUERIES,
}
# By module and name. A method of a C type has the module of its object.
CALLED = {
    **{("_io", name): WRITES for name in ("write", "writelines", "truncate")},
    **{("_csv", name): WRITES for name in ("writerow", "writerows")},
    (os.name, "write"): WRITES,
    **{("sqlite3", f"execute{end}"): QUERIES for end in ("", "many", "script")},
    **{(m, name): CONNECTS for m in ("socket", "ssl") for name in ("send", "sendall", "recv")},
    ("multiprocessing.connection", "send"): CONNECTS,
    **{
        (m, n): QUEUES
        for m in ("queue", "_queue", "multiprocessing.queues")
        for n in ("put", "get")
    },
    ("_queue", "put_nowait"): QUEUES,
    ("h5py._hl.files", "make_fid"): "opens an HDF5 file",
    **{(f"h5py._hl.{m}", "__setitem__"): WRITES for m in ("dataset", "group", "attrs")},
    ("h5py._hl.group", "create_dataset"): WRITES,
    ("tensorflow.python.lib.io.file_io", "_prewrite_check"): WRITES,
}
# These do not show what they are called on, so they count if the step's code holds a stream.
ON_STREAMS = ("next", "print", "dump", "read", "readline", "readlines")
NAMES = {*ON_STREAMS, *(name for _, name in CALLED)}
# What a py_function calls in these keeps no state that we could not put back.
STATELESS = ("numpy", "scipy", "sklearn", "pandas", "tensorflow", "keras", "tf_keras")
# An import or AutoGraph's conversion happens only once. The others do not work for the step.
EXEMPT = ("importlib._bootstrap", ".pyct.", ".cross_device_", "pydev", "tfsm.hook.protocol")
_FOR_WRITING = os.O_WRONLY | os.O_RDWR


class Refused(BaseException):
    """Its text is a clause. The step's own `except Exception` must not catch it."""


class _Current(ThreadState):
    refuse: Callable[[str], None] | None = None  # raises Refused, unless the effect may happen
    streams: dict[str, object] = {}  # noqa: RUF012 (the files and iterators in reach, by name)
    is_strict_python = False  # inside a py_function, which may have no effect at all


current = _Current()


@functools.cache
def install() -> None:
    """The hook cannot be removed, so a run that needs no sandbox never gets it."""
    sys.addaudithook(_audit)


def profile(frame: FrameType, event: str, callee: Any) -> None:
    if event == "c_call":
        if callee.__name__ in NAMES and not user_code.is_ours(frame.f_code.co_filename):
            _refuse(_of_builtin(callee, frame), frame)
    elif event == "call":
        if (name := frame.f_code.co_name) in NAMES:
            _refuse(CALLED.get((frame.f_globals.get("__name__", ""), name), ""), frame)
        if current.is_strict_python and frame.f_back and _is_users(frame.f_back):
            package = frame.f_globals.get("__name__", "").partition(".")[0]
            if "-packages" in frame.f_code.co_filename and package not in STATELESS:
                _refuse(f"calls {package} from a py_function", frame)


def _audit(
    event: str, arguments: tuple[Any, ...], audited: Any = AUDITED, state: _Current = current
) -> None:
    """It is still called when Python has cleared this module's names."""
    if event in audited and state.refuse:
        is_harmless = event == "open" and not (
            arguments[2] & _FOR_WRITING and arguments[0] != os.devnull
        )
        _refuse("" if is_harmless else AUDITED[event], sys._getframe(1))


def _of_builtin(callee: Any, frame: FrameType) -> str:
    owner, name = callee.__self__, callee.__name__
    if name in ON_STREAMS:
        is_file = isinstance(owner, io.IOBase)
        held = (
            word
            for word, stream in current.streams.items()
            if (stream is owner if is_file else isinstance(stream, io.IOBase) != (name == "next"))
        )
        return next((f"uses `{word}`" for word in held if _is_users(frame)), "")
    if isinstance(owner, io.IOBase):
        return WRITES * _is_a_file(owner)
    return CALLED.get((getattr(callee, "__module__", None) or type(owner).__module__, name), "")


def _is_a_file(stream: Any) -> bool:
    """Not a buffer in memory, nor the console."""
    name = getattr(stream, "name", 1)
    return name not in (1, 2, "<stdout>", "<stderr>", os.devnull)


def _refuse(effect: str, start: FrameType) -> None:
    if not (effect and current.refuse):
        return
    for frame in places.outward(start):
        if _is_users(frame):
            place = places.of(frame)
            effect += f" at {user_code.short(place.file, place.line)}" if place else ""
            break
        if any(word in frame.f_globals.get("__name__", "") for word in EXEMPT):
            return
    current.refuse(effect)


def _is_users(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    return user_code.is_users(file) or file in places.rewritten_files
