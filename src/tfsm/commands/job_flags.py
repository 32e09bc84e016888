"""The flags of debug, train and submit, built from the settings and the options, and of jobs."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any

from tfsm.hook.protocol.options import Options
from tfsm.project.schema import DECLARED

ACTIONS = {
    "logs": "Show a job's log. Follow a running one to its end, and fetch its results.",
    "stop": "Stop a job. Its script gets SIGTERM and 120 s.",
    "fetch": "Fetch a job's model and output into output/.",
}


def add_to(parser: argparse.ArgumentParser, verb: str, number: Callable[[str], int]) -> None:
    def add(name: str, default: object, verbs: Sequence[str] = (), **details: Any) -> None:
        if verb not in verbs:
            return
        if isinstance(default, bool):
            details["action"] = "store_true"
        elif isinstance(default, int):
            details.update(type=number, metavar="N")
        parser.add_argument("--" + name.replace("_", "-"), **details)

    for name, setting in DECLARED.items():
        add(name, setting.default, setting.verbs, help=setting.comment)
    for option in fields(Options):
        add(option.name, option.default, **option.metadata)


def add_actions(jobs: argparse.ArgumentParser) -> None:
    jobs.set_defaults(job="", verbose=False)
    actions = jobs.add_subparsers(dest="action")
    for name, summary in ACTIONS.items():
        action = actions.add_parser(name, help=summary, description=summary)
        action.add_argument("job", metavar="JOB")
        if name == "logs":
            action.add_argument("--verbose", action="store_true", help="hide no line")
