"""After a Stop, wait for a script that handles SIGTERM, as SageMaker would."""

import time
from collections.abc import Callable
from pathlib import Path

from tfsm.common import interrupts
from tfsm.hook.protocol import timeouts
from tfsm.hook.protocol.console import say
from tfsm.hook.protocol.diagnostics import swallowed

# One click stops the Debug Server, which begins the wait, and signals the launcher a moment later.
SAME_CLICK_SECONDS = 1


def wait(
    is_saving: Callable[[], bool],
    checkpoints: Path,
    count_stops: Callable[[], int] = interrupts.received.__len__,
) -> bool:
    """Say whether the script ended by itself. If not, the caller must end it."""
    seconds, began = timeouts.seconds("save"), time.monotonic()
    stops = count_stops()
    _tell(
        f"The script handles SIGTERM, so it gets up to {seconds:g} s to end, as on SageMaker. "
        "Stop again to end it at once, which may cut the file that it is writing."
    )
    while is_saving():
        waited = time.monotonic() - began
        if not stops and waited < SAME_CLICK_SECONDS:
            stops = count_stops()
        elif (again := count_stops() > stops) or waited > seconds:
            _tell(
                f"Ended the script {'at once' if again else f'after {seconds:g} s'}, while it was "
                f"handling SIGTERM. Its latest checkpoint in {checkpoints}, or its model, may be "
                "cut short."
            )
            return False
        time.sleep(0.02)
    return True


def _tell(message: str) -> None:
    with swallowed("write to the console", OSError):  # a closed terminal must not cut the save
        say(message)
