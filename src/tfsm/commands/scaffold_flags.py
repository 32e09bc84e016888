"""The flags of init and update, and the choice of the tfsm that runs them."""

import argparse
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tfsm.hook.protocol.console import say
from tfsm.scaffold import home

VERBS = ("init", "update")
OF_INIT = {
    "script": "the entry script, or a module",
    "source": "the folder that SageMaker gets as your code",
    "requirements": "a requirements.txt or a pyproject.toml",
    "image": "sagemaker, slim, a Dockerfile or an image reference",
}


def add_to(
    init: argparse.ArgumentParser, update: argparse.ArgumentParser, number: Callable[[str], int]
) -> None:
    init.add_argument("--yes", action="store_true", help="take what was found")
    for name, summary in OF_INIT.items():
        init.add_argument(f"--{name}", help=summary)
    init.add_argument(
        "--data", action="append", metavar="[NAME=]PATH", help='a channel; "" for none'
    )
    init.add_argument("--launcher", type=number, metavar="NUMBER", help="one of several")
    init.add_argument("--port", type=number, help="of PyCharm's Debug Server")
    update.add_argument("--yes", action="store_true", help="replace changed files, keeping a copy")
    update.add_argument("--from", metavar="PLACE", help="the template's git URL, folder or wheel")


def run(project: Path, flags: Mapping[str, Any], arguments: list[str]) -> int:
    """`arguments` are the words that `flags` came from."""
    template = home.template()
    if flags["command"] == "update":
        if flags["from"] or not template:
            return home.hand_over(project, flags["from"], ["update", *["--yes"] * flags["yes"]])
        from tfsm.commands import update

        return update.run(project, template, flags["yes"])
    here = Path.cwd()
    if (here / "tfsm.toml").is_file() and (here / "tfsm/__main__.py").is_file():
        say(
            f"{here} has tfsm already, so nothing was changed. Its settings are in "
            "tfsm.toml, and `tfsm update` renews it."
        )
        return 0
    if not template:
        return home.hand_over(here, home.source_of(project), arguments)
    from tfsm.commands import init

    return init.run(here, template, flags)
