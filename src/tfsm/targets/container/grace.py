"""Ask each host's script to end, and wait for those that save first."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from tfsm.hook.protocol import timeouts
from tfsm.link.ide_end import Link
from tfsm.project.runs import Run
from tfsm.targets import saving


class Script(Protocol):
    def stop(self) -> None: ...

    def is_open(self, after: float = 0) -> bool: ...


def let_end(scripts: Sequence[Script], run: Run, link: Link | None, checkpoints: Path) -> None:
    def any_is_open() -> bool:
        return any(script.is_open(after=0.02) for script in scripts)

    for script in scripts:
        script.stop()
    deadline = time.monotonic() + timeouts.seconds("stop")
    while any_is_open() and time.monotonic() < deadline:
        if run.is_saving():
            if link:
                link.close()  # a breakpoint would hold the script up
            saving.wait(lambda: any_is_open() and run.is_saving(), checkpoints)
            return
