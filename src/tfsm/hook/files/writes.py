"""Tell listeners of each change to a file that Python is about to make."""

from __future__ import annotations

import enum
import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from ..adapters import patches
from ..model.threads import ThreadState


class Change(enum.Enum):
    CONTENT = enum.auto()  # or its mode, owner or times; also the making of a file
    NAME = enum.auto()  # it is removed or replaced, or is new
    MOVE = enum.auto()  # or it gets a second name


Listener = Callable[[dict[Change, str]], None]  # gets the paths of one call
Paths = dict[int, Change]  # by their positions among the arguments
_CONTENT, _NAME = {0: Change.CONTENT}, {0: Change.NAME}
_MOVE = {0: Change.MOVE, 1: Change.NAME}
AUDITED: dict[str, Paths] = {
    **dict.fromkeys(["open", "sqlite3.connect", "os.truncate"], _CONTENT),
    **dict.fromkeys(["os.chmod", "os.chown", "os.utime"], _CONTENT),
    **dict.fromkeys(["os.remove", "os.rmdir", "os.mkdir", "shutil.rmtree"], _NAME),
    **dict.fromkeys(["os.rename", "os.link"], _MOVE),
    "os.symlink": {1: Change.NAME},
}
# TensorFlow writes from C++, which raises no audit event.
OF_TENSORFLOW: dict[str, Paths] = {
    "WritableFile": _CONTENT,
    "CopyFile": {1: Change.CONTENT},
    "RenameFile": _MOVE,
    **dict.fromkeys(["DeleteFile", "DeleteRecursively"], _NAME),
    **dict.fromkeys(["CreateDir", "RecursivelyCreateDir"], _NAME),
}
_FOR_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_listeners: list[Listener] = []


class _Current(ThreadState):
    is_telling = False  # a listener's own writes are not told


_current = _Current()


def listen(listener: Listener) -> None:
    """The hook cannot be removed, so a run that has no listener never gets it."""
    if not _listeners:
        sys.addaudithook(_audit)
    _listeners.append(listener)


def located(path: str) -> str:
    """With the links on the way followed, but not the last one."""
    folder, name = os.path.split(path.rstrip(os.sep))
    return os.path.normpath(os.path.join(os.path.realpath(folder), name))


def on_imports() -> dict[str, Callable[[], None]]:
    actions = {"tensorflow": _patch_tensorflow, "h5py": _patch_h5py, "cv2": _patch_opencv}
    return {n: functools.partial(_as_a_feature, n, p) for n, p in actions.items() if _listeners}


def _audit(event: str, arguments: tuple[Any, ...], audited: Any = AUDITED) -> None:
    """It is still called when Python has cleared this module's names."""
    if event not in audited or not _listeners:
        return
    if event == "open" and not arguments[2] & _FOR_WRITING:
        return
    if event in ("os.remove", "os.rmdir") and arguments[1] != -1:
        return  # by a folder's descriptor, as in an rmtree() that has been told
    _tell(audited[event], arguments)


def _tell(paths: Paths, arguments: tuple[Any, ...]) -> None:
    if _current.is_telling:
        return
    changes = {
        paths[position]: os.fsdecode(path)
        for position, path in enumerate(arguments)
        if position in paths and isinstance(path, (str, bytes, os.PathLike))
    }
    with _current.set(is_telling=True):
        for listener in _listeners:
            listener(changes)


def _telling(owner: object, name: str, paths: Paths) -> None:
    def call(original: Any, /, *arguments: Any, **keywords: Any) -> Any:
        _tell(paths, arguments)
        return original(*arguments, **keywords)

    patches.wrap(owner, name, call)


def _as_a_feature(library: str, patch: Callable[[], None]) -> None:
    with patches.feature(f"keeping {library} from writing to your files"):
        patch()


def _patch_tensorflow() -> None:
    for name, paths in OF_TENSORFLOW.items():
        _telling(sys.modules["tensorflow.python.lib.io._pywrap_file_io"], name, paths)
    records = sys.modules["tensorflow.python.lib.io.tf_record"]
    _telling(records.TFRecordWriter, "__init__", {1: Change.CONTENT})


def _patch_h5py() -> None:
    def open_file(original: Any, name: Any, mode: str, /, *rest: Any, **keywords: Any) -> Any:
        _tell({} if mode == "r" else _CONTENT, (name,))
        return original(name, mode, *rest, **keywords)

    patches.wrap(sys.modules["h5py._hl.files"], "make_fid", open_file, "name mode")


def _patch_opencv() -> None:
    _telling(sys.modules["cv2"], "imwrite", _CONTENT)
