"""The flags of debug, train and submit, built from the settings and the options."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any

from tfsm.hook.shared.options import Options
from tfsm.project.schema import DECLARED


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
