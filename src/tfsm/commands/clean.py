"""Remove what this project's runs made, and nothing else."""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from tfsm import OPENER
from tfsm.common import PACKAGE, STATE, UNPACKED
from tfsm.docker import client, images, roots_files
from tfsm.hook.protocol.console import confirm, say
from tfsm.project import runs
from tfsm.project.outputs import finished
from tfsm.targets.container import spare


def run(project: Path, everything: bool) -> int:
    cleared = runs.sweep(project) + spare.end(project)
    say(f"Cleared the containers, networks and temporary folders of {cleared} runs.")
    remaining = list(runs.recorded(project))
    if remaining:
        say(
            f"{len(remaining)} runs are left alone: they are going on, Docker is not running, or "
            "root owns their files, which the next run in a container mends."
        )

    if OPENER and not remaining:
        for version in (project / UNPACKED).glob("*"):
            if not version.samefile(PACKAGE.parent):
                shutil.rmtree(version)

    def agreed(what: str, things: Sequence[Path]) -> bool:
        if not things:
            return False
        if everything or (sys.stdin.isatty() and confirm(f"Delete {what}?")):
            say(f"Deleting {what}.")
            return True
        say(f"Kept {what}. `tfsm clean --yes` deletes them.")
        return False

    outputs = sorted(set(finished(project)) - {run.output for run in remaining})
    if agreed(f"the models and logs of {len(outputs)} runs in output/", outputs):
        for folder in outputs:
            roots_files.delete(project, folder)
    copies = list((project / STATE / "s3").glob("*"))
    records = list((project / images.BUILT_LIST).glob("*"))
    if not remaining and agreed("the cached images and copies of S3 data", copies + records):
        if copies:
            roots_files.delete(project, project / STATE / "s3")
        for record in sorted(records, reverse=True):  # those with requirements before their bases
            removed, error = client.capture("docker", "rmi", record.name.replace("@", ":"))
            if removed or "no such image" in error.lower():
                record.unlink()
            else:
                say(f"Kept an image: {error}")
    return 0
