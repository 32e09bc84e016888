"""Keep hyperparameters as the text that the user typed."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from tfsm.common.errors import UsageError

NAME = re.compile(r"[^\s=\0-][^\s=\0]*")
# Given apart, argparse would take the first kind for an option, and absl ignore the others.
NEEDS_EQUALS = re.compile(r"(?is)-(?!\d*\.?\d+$).+|true|false")


class TypedFloat(float):
    """A TOML float that remembers its spelling, so that 1.10 does not become 1.1."""

    def __init__(self, text: str) -> None:
        self.text = text


class Value(str):
    """One that a script gets otherwise than as `--name` and this text."""

    words: Sequence[str] = ()  # as typed after --
    for_sdk2: str | None = None


def from_toml(value: object) -> str:
    if not isinstance(value, (bool, list, dict)):
        return as_text(value)
    text = Value(as_text(value))
    text.for_sdk2 = str(value)
    if isinstance(value, dict):
        text.for_sdk2 = ",".join(f"{key}={value[key]}" for key in sorted(value))
    return text


def as_text(value: object, nested: bool = False) -> str:
    """Spell a TOML value as the SDK would, floats aside."""
    if isinstance(value, TypedFloat):
        return value.text
    if isinstance(value, list):
        return "[" + ", ".join(as_text(item, nested=True) for item in value) + "]"
    if isinstance(value, dict):
        pairs = (f"{as_text(k, nested=True)}: {as_text(v, nested=True)}" for k, v in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, int):
        return json.dumps(value)
    return json.dumps(str(value), ensure_ascii=False) if nested else str(value)


def split(arguments: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """What follows `--`: all hyperparameters, or else all words for the script."""
    try:
        return from_arguments(arguments), []
    except UsageError:
        return {}, list(arguments)


def from_arguments(arguments: Sequence[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    typed: dict[str, list[str]] = {}  # a name may come several times
    remaining = list(arguments)
    while remaining:
        argument = remaining.pop(0)
        name, equals, value = argument[2:].partition("=")
        if not argument.startswith("--") or not NAME.fullmatch(name):
            raise UsageError(f"{argument!r} is not a hyperparameter. Write them as --name value.")
        if not equals:
            if not remaining or remaining[0].startswith("--"):
                raise UsageError(
                    f"--{name} has no value, and SageMaker passes only pairs. "
                    f"Write --{name} true, or --{name}=VALUE."
                )
            value = remaining.pop(0)
        is_joined = equals and NEEDS_EQUALS.fullmatch(value)
        typed.setdefault(name, []).extend([argument] if is_joined else [f"--{name}", value])
        values[name] = text = Value(value)
        text.words = typed[name]
    return values


def for_sdk(values: dict[str, str]) -> dict[str, str]:
    """The copy that the SDK and AWS's console get. The script gets the original.

    The SDK writes each one into a shell script between apostrophes, unescaped.
    """
    return {
        name: re.sub(r"'|\\u0027", "\u2019", value)
        for name, value in values.items()
        if re.fullmatch(r"[A-Za-z0-9_-]+", name)
    }
