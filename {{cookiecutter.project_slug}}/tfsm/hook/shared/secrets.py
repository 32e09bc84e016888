"""Keep what looks like a secret out of a record, and out of a job's failure reason."""

from __future__ import annotations

import os
import re

MASK = "******"
SHORTEST = 6  # a shorter value would mask ordinary words and numbers
SURE = re.compile(r"(?i)secret|passw(or)?d|passphrase|credential|(api|access|private)[-_.]?key")
LIKELY = re.compile(r"(?i)(token|auth|(^|[-_.])key|[-_.]pass|[-_.]pwd)$")  # unless it is a number
IN_TEXT = re.compile(r"(?<=://)[^/\s]*(?=@)|\b(AKIA|ASIA)[A-Z0-9]{16}\b")


def masked(text: str, hyperparameters: dict[str, str]) -> str:
    named = (*os.environ.items(), *hyperparameters.items())
    found = {value for name, value in named if _is_secret(name, value) and len(value) >= SHORTEST}
    for value in sorted(found, key=len, reverse=True):
        text = text.replace(value, MASK)
    return IN_TEXT.sub(MASK, text)


def withheld(hyperparameters: dict[str, str]) -> list[str]:
    return [
        name
        for name, value in hyperparameters.items()
        if _is_secret(name, value) or masked(value, hyperparameters) != value
    ]


def _is_secret(name: str, value: str) -> bool:
    return bool(SURE.search(name) or (LIKELY.search(name) and not value.isdecimal()))
