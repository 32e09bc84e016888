"""What comes before a project's command: its own copy of the tool, its log and its packages."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfsm import OPENER
from tfsm.commands import debug
from tfsm.common import STATE
from tfsm.hook.adapters import pausing
from tfsm.hook.protocol import diagnostics
from tfsm.project import bootstrap, early
from tfsm.scaffold import home, old_copy


def ensure(project: Path, flags: Mapping[str, Any]) -> None:
    if home.INSTALLED.is_dir():
        raise bootstrap.Restart(Path(sys.executable), script=home.own_copy(project))
    diagnostics.write_to(project / STATE / diagnostics.FILE)
    if OPENER:
        old_copy.finish_update(Path(OPENER).parent)
    if flags["command"] == "data":  # it needs no package
        return
    for_script = early.runs_here(project, flags)
    with pausing.untraced():  # the IDE's debugger would double the time of this check
        bootstrap.ensure_dependencies(project, for_script, lambda: debug.warn(project, flags))
