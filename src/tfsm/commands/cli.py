"""The command line. It imports only the standard library until `bootstrap` has run."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from pathlib import Path

from tfsm.commands import data, ide_console, job_flags, readiness, scaffold_flags
from tfsm.common import STARTED, interrupts
from tfsm.common.errors import Rerun, TfsmError, UsageError
from tfsm.common.os_errors import fix_for
from tfsm.hook.adapters import pydevd_monitoring, pydevd_private
from tfsm.hook.protocol import diagnostics, timeouts
from tfsm.hook.protocol.console import say
from tfsm.hook.protocol.options import JOB_VERBS
from tfsm.ide import mappings
from tfsm.project import bootstrap
from tfsm.scaffold import home


def build_parser(has_sample: bool = True, version: str = "") -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("tfsm", description="Run and debug SageMaker training.")
    parser.add_argument("--version", action="version", version=version)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str, job: bool = False) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if job:
            sub.epilog = "The script's own arguments go last: -- --epochs 1"
            job_flags.add_to(sub, name, positive)
        return sub

    command("debug", "Train under the debugger.", job=True)
    command("train", "Train on this machine.", job=True)
    command("submit", "Train as a managed SageMaker job.", job=True)
    job_flags.add_actions(command("jobs", "List this project's cloud jobs."))
    status = command("status", "Show what a running job is doing now.")
    status.add_argument(
        "name", nargs="?", default="", metavar="RUN|JOB", help="default: the latest"
    )
    command("doctor", "Check the set-up, and name each fix.")
    if has_sample:
        command("data", "Fetch the full MNIST set.").add_argument("--url", help="a mirror of it")
    board = command("tensorboard", "Open the latest run in TensorBoard.")
    board.add_argument("--port", type=positive, default=6006)
    board.add_argument("--no-browser", action="store_true", help="only print the address")
    clean = command("clean", "Remove what this project's runs left.")
    clean.add_argument("--yes", action="store_true", help="delete models and caches too")
    init = command("init", "Add the tool to the repository in this folder.")
    scaffold_flags.add_to(
        init, command("update", "Bring the project's tfsm/ up to date."), positive
    )
    return parser


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def find_project() -> Path:
    here = Path.cwd()
    return next((f for f in (here, *here.parents) if (f / "tfsm.toml").is_file()), STARTED.parent)


def dispatch(arguments: list[str]) -> int:
    split = arguments.index("--") if "--" in arguments else len(arguments)
    project = find_project()
    has_sample = (project / data.SCRIPT).is_file() or arguments[:1] == ["data"]  # which explains
    version = home.version() if arguments and arguments[0].startswith("--v") else ""
    flags = build_parser(has_sample, version).parse_args(arguments[:split])
    hyperparameters = arguments[split + 1 :]
    if hyperparameters and flags.command not in JOB_VERBS:
        raise UsageError(f"`tfsm {flags.command}` runs no script: drop what follows --.")
    if mistake := timeouts.mistake():
        raise UsageError(mistake)
    if flags.command in scaffold_flags.VERBS:
        return scaffold_flags.run(project, vars(flags), arguments)
    readiness.ensure(project, vars(flags))

    if flags.command == "doctor":
        from tfsm.commands import doctor

        return doctor.run(project)
    if flags.command == "jobs":
        from tfsm.commands import jobs

        return jobs.run(project, flags.action, flags.job, flags.verbose)
    if flags.command == "status":
        from tfsm.commands import status

        return status.run(project, flags.name)
    if flags.command == "data":
        return data.run(project, flags.url)
    if flags.command == "tensorboard":
        from tfsm.commands import tensorboard

        return tensorboard.show(project, flags.port, browser=not flags.no_browser)
    if flags.command == "clean":
        from tfsm.commands import clean

        return clean.run(project, everything=flags.yes)
    from tfsm.commands import job
    from tfsm.project import settings

    while True:
        try:
            loaded = settings.load(project, vars(flags), hyperparameters)
            return job.run(loaded, vars(flags), hyperparameters)
        except Rerun:
            say("Restarting.")


def _until_stopped(arguments: list[str]) -> int:
    try:
        return dispatch(arguments)
    except KeyboardInterrupt as interrupt:
        say(str(interrupt) or interrupts.STOPPED)
        return interrupts.status()


def main(argv: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if argv is None else argv
    interrupts.install()
    try:
        pydevd_monitoring.end_before_python_does()
        with ide_console.progress_on_stdout():
            return _until_stopped(arguments)
    except bootstrap.Restart as restart:
        script = mappings.as_opened(STARTED.parent) / STARTED.name / "__main__.py"
        command = [str(restart.python), str(restart.script or script), *arguments]
        os.environ.update(restart.variables)
        if os.name != "nt":
            os.execv(command[0], command)
        with interrupts.shielded():  # Windows has no exec; the child gets Ctrl-C as well
            sys.exit(subprocess.call(command))
    except TfsmError as error:
        say(str(error))
        return error.status
    except OSError as error:
        diagnostics.note("The command failed", error)
        say(f"{error}. {fix_for(error) or f'The details are in {diagnostics.location()}'}")
        return 1
    finally:
        pydevd_private.allow_exit()
