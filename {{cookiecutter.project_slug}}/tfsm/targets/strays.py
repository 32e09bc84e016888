"""Name the files that a run has written into the source folder, as a cloud job would lose them."""

import functools
import os
import time
from collections.abc import Callable

from tfsm.hook.shared.console import say
from tfsm.hook.shared.diagnostics import swallowed
from tfsm.project import hashes, tree
from tfsm.project.schema import Settings

# The user goes on working during a run.
WRITTEN_BY_HAND = (".py", ".pyi", ".ipynb", ".md", ".sh", "~")
EDITED_BY_HAND = (*set(hashes.SUFFIXES) - {".json"}, "Dockerfile", "Makefile")
NAMED = 3


def watch(settings: Settings) -> Callable[[], None]:
    """Give what to call once the run has ended."""
    before = set(tree.code_files(settings.source, settings))
    return functools.partial(_report, settings, time.time(), before)


def _report(settings: Settings, started: float, before: set[str]) -> None:
    written = []
    for file in tree.code_files(settings.source, settings):
        by_hand = WRITTEN_BY_HAND + EDITED_BY_HAND * (file in before)
        if not (file.endswith(by_hand) or os.path.basename(file).startswith(".")):
            with swallowed("look at a file in the source folder", OSError):
                details = os.lstat(file)
                changed = details.st_mtime if file in before else details.st_ctime
                is_console = any(os.path.samestat(details, os.fstat(fd)) for fd in (1, 2))
                if changed >= started and not is_console:
                    written.append(os.path.relpath(file, settings.source))
    if written:
        more = f" and {len(written) - NAMED} more" * (len(written) > NAMED)
        say(
            f"This run wrote into the source folder: {', '.join(written[:NAMED])}{more}. A cloud "
            "job would lose those files. Write to $SM_MODEL_DIR, $SM_OUTPUT_DATA_DIR or "
            "$TFSM_CHECKPOINT_DIR."
        )
