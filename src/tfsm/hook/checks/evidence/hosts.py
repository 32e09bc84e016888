"""The job's other hosts. Local ones share the output folder, and in the cloud it is relayed."""

from __future__ import annotations

import os
from pathlib import Path

from ...protocol import status
from ...protocol.status import Status


def others(folder: Path) -> list[Status]:
    return [each for each in status.read(folder) if each.host != os.environ["SM_CURRENT_HOST"]]


def described(host: Status) -> str:
    where = "has ended" if host.has_ended else f"is {host.where()}"
    return f"Host {host.host} has come to step {host.step}, and {where}."
