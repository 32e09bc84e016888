"""The per-user cache. An entry appears whole or not at all."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock

from tfsm.hook.protocol.diagnostics import swallowed


def folder() -> Path:
    return Path(os.environ.get("TFSM_CACHE_DIR") or platformdirs.user_cache_dir("tfsm")).absolute()


def once(entry: Path, fill: Callable[[Path], None]) -> Path:
    """Have `fill` write the folder `entry`, unless an earlier run did."""
    if entry.is_dir():
        return entry
    entry.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(entry.with_name(f".{entry.name}.lock")):
        if not entry.is_dir():
            partial = entry.with_name(f".{entry.name}.partial")
            discard(partial)
            partial.mkdir()
            try:
                fill(partial)
                partial.rename(entry)
            finally:
                discard(partial)
    return entry


def discard(partial: Path) -> None:
    if partial.exists():
        with swallowed("remove an unfinished cache entry", OSError):
            shutil.rmtree(partial)
