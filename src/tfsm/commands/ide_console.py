"""An IDE's console shows all of standard error in red, so there only a failure goes that way."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tfsm.hook.adapters import pydevd_private


@contextmanager
def progress_on_stdout() -> Iterator[None]:
    """That of pip and Docker too."""
    if os.isatty(2) or not (pydevd_private.is_loaded() or "PYCHARM_HOSTED" in os.environ):
        yield
        return
    saved = os.dup(2)
    os.dup2(1, 2)
    try:
        yield
    finally:
        sys.stderr.flush()
        os.dup2(saved, 2)
        os.close(saved)
