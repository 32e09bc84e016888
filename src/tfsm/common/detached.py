"""A child that Stop does not reach, so that the launcher can still use it afterwards.

The IDE signals every descendant of the launcher, and Docker's client cannot ignore that.
"""

import os
import signal
import subprocess
import sys
from typing import Any

from tfsm.hook.protocol.diagnostics import swallowed

# The shell ends at once, and leaves an orphan. Without the spare descriptor it would get no input.
ORPHANING_SHELL = ["/bin/sh", "-c", 'exec 3<&0; "$@" <&3 3<&- &', "sh"]


def start(command: list[str], **options: Any) -> "subprocess.Popen[bytes]":
    """Its streams tell when it has ended; its status does not."""
    if sys.platform == "win32":
        return subprocess.Popen(
            command, creationflags=subprocess.CREATE_NEW_PROCESS_GROUP, **options
        )
    return subprocess.Popen([*ORPHANING_SHELL, *command], start_new_session=True, **options)


def kill(process: "subprocess.Popen[bytes]") -> None:
    with swallowed("end a child process", OSError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
