"""Run the sample's download, which lives in the project and not in the tool."""

from __future__ import annotations

import runpy
from pathlib import Path

from tfsm.common.errors import UsageError

SCRIPT = "fetch_mnist.py"


def run(project: Path, url: str | None) -> int:
    if not (project / SCRIPT).is_file():
        raise UsageError(
            f"This project has no {SCRIPT}, the sample's download. Your own data goes under "
            "[channels] in tfsm.toml."
        )
    return int(runpy.run_path(str(project / SCRIPT))["fetch"](project, url))
