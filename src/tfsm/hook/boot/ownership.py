"""Give the user the files that root has made in mounted folders. On Linux, Docker does not."""

from __future__ import annotations

import os

from ..protocol.diagnostics import swallowed
from ..protocol.job import DATA, DEBUGGERS, Job

DRIVERS = f"{DATA}/sm_drivers"  # the SDK wrote it as the user, and its scripts leave caches there


def after(job: Job, started: float) -> None:
    for folder in (job.model_dir, job.output_dir, job.checkpoints):
        hand_back(folder, started)
    of_debuggers()


def of_debuggers() -> None:
    for folder in DEBUGGERS:
        hand_back(folder)


def hand_back(folder: str, since: float = 0) -> None:
    user = os.stat(DRIVERS)
    if user.st_uid == 0:
        return
    for parent, folders, files in os.walk(folder):
        for name in folders + files:
            with swallowed("give a file to the user", OSError):
                details = os.lstat(path := os.path.join(parent, name))
                if details.st_uid == 0 and details.st_ctime > since - 1:
                    os.lchown(path, user.st_uid, user.st_gid)
