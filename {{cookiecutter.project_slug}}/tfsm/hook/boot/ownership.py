"""Give the user the files that root has made in mounted folders. On Linux, Docker does not."""

from __future__ import annotations

import os
import stat

from ..protocol.diagnostics import swallowed
from ..protocol.job import DATA, DEBUGGERS, Job

DRIVERS = f"{DATA}/sm_drivers"  # the SDK wrote it as the user, and its scripts leave caches there


def after(job: Job, started: float) -> None:
    # A data folder may be huge, so it is searched only if its top has changed.
    changed = [folder for folder in job.channels.values() if os.stat(folder).st_mtime > started]
    for folder in {job.model_dir, job.output_dir, job.checkpoints, *job.folders, *changed}:
        hand_back(folder, started, follow=folder in job.folders)
    of_debuggers()


def of_debuggers() -> None:
    for folder in DEBUGGERS:
        hand_back(folder)


def hand_back(folder: str, since: float = 0, follow: bool = False) -> None:
    user = os.stat(DRIVERS)
    if user.st_uid == 0:
        return
    for parent, folders, files in os.walk(folder):
        if "pyvenv.cfg" in files:  # the source folder may be a whole repository
            folders.clear()
        for name in folders + files:
            with swallowed("give a file to the user", OSError):
                details = os.lstat(path := os.path.join(parent, name))
                if details.st_uid == 0 and details.st_ctime > since - 1:
                    os.lchown(path, user.st_uid, user.st_gid)
                if follow and stat.S_ISLNK(details.st_mode):
                    target = os.path.realpath(path)
                    if os.path.ismount(target) and os.stat(target).st_mtime > since:
                        hand_back(target, since, follow=False)
