"""Train under the debugger."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfsm.common.errors import UsageError
from tfsm.hook.protocol.options import Options
from tfsm.project.schema import Settings
from tfsm.targets import choice


def warn(project: Path, flags: Mapping[str, Any]) -> None:
    if flags["command"] == "debug":
        from tfsm.targets.container import way_in  # only a supported Python comes this far

        way_in.warn_if_none(project, flags)


def run(settings: Settings, options: Options) -> int:
    if options.host > settings.instances:
        raise UsageError(f"--host {options.host}: there are only {settings.instances} instances.")
    return choice.local(settings).run(settings, options)
