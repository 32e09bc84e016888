"""Make this process one that the script can run in: its packages, and its variables."""

import os
import re
import sys
from pathlib import Path

from tfsm.project import bootstrap, requirements, script_packages
from tfsm.project.schema import Settings

READ_AT_START = re.compile(r"PYTHON(?!PATH$|HOME$)|(DY)?LD_|MALLOC_|GLIBC_TUNABLES$")
RESTARTED = "TFSM_RESTARTED"  # macOS drops some variables on the way, and that must not loop


def prepare(settings: Settings) -> None:
    lines = requirements.of(settings)
    script_packages.ensure(
        settings.project, settings.requirements, lines, settings.keras2, settings.framework_version
    )
    early = {name: text for name, text in settings.environment.items() if READ_AT_START.match(name)}
    if not (os.environ.pop(RESTARTED, None) or early.items() <= os.environ.items()):
        raise bootstrap.Restart(Path(sys.executable), early | {RESTARTED: "1"})
    folders = settings.environment.get("PYTHONPATH", "").split(os.pathsep)
    sys.path[:0] = [str(settings.source / folder) for folder in folders if folder]
