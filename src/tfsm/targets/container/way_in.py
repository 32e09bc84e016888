"""Which way the IDE takes into the container, and how it spells the paths there."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tfsm.common.errors import UsageError
from tfsm.hook.protocol.console import say
from tfsm.hook.protocol.diagnostics import swallowed
from tfsm.hook.protocol.job import CODE
from tfsm.hook.protocol.options import Options
from tfsm.ide import mappings, run_configs
from tfsm.link import own_session, ports
from tfsm.link.ide_end import DapLink, Link
from tfsm.project import early
from tfsm.project.schema import Settings


def make_link(settings: Settings, options: Options) -> Link | None:
    link = _link(settings, options) if options.debug else None
    if link and own_session.find():
        own_session.pass_pause_to(link)
    return link


def _link(settings: Settings, options: Options) -> Link | None:
    paths, session = mappings.paths(settings), own_session.find()
    own = own_session.join(session, paths) if session else None
    if options.own_session:
        return own
    configuration = run_configs.for_debugger(settings)
    port, wanted = configuration.port, mappings.wanted_mappings(settings)
    is_dap = settings.debugger == "debugpy"
    if configuration.drifted(wanted):
        if isinstance(configuration, run_configs.DebugServer) and ports.is_taken(port):
            paths = replace(paths, outdated=configuration.mappings())  # it has started with these
        configuration.repair(wanted)
        say(f"The path mappings in .run/{configuration.file.name} are repaired to match tfsm.toml.")
    else:
        mapped = [CODE] if is_dap else wanted  # by the IDE itself
        paths = replace(paths, to_ide=[pair for pair in paths.to_ide if pair[0] not in mapped])
    if is_dap:
        return DapLink(port, paths)
    return own_session.ServerOrOwn(port, paths, own) if own else Link(port, paths)


def warn_if_none(project: Path, flags: Mapping[str, Any]) -> None:
    """It runs before anything is installed, even the reader of tfsm.toml."""
    with swallowed("look for the IDE ahead of the settings", OSError, UsageError):  # they say why
        if own_session.find() or early.setting("target", project, flags) == "process":
            return
        missing = "No debugger that takes subprocesses runs this command"
        if flags["own_session"]:
            say(f"{missing}, so it trains with no stops. Start it with Debug, or F5, for those.")
        elif early.setting("debugger", project, flags) != "debugpy":
            port = run_configs.DebugServer(project).port
            if not ports.is_taken(port):
                say(
                    f'{missing}, and no Debug Server listens on port {port}. Start "Debug Server" '
                    'now, or stop this and click Debug on "Launcher" (in VS Code, press F5).'
                )
