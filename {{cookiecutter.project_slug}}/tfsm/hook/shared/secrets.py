"""Keep what looks like a secret out of a record, and out of a job's failure reason."""

from __future__ import annotations

import os
import re

MASK = "******"
SHORTEST = 6  # a shorter value would mask ordinary words and numbers
NAME = re.compile(
    r"(?i)secret|passw(or)?d|passphrase|credential|(api|access|private|license)[-_.]?key"
    r"|(token|[-_.]key|[-_.]pass|[-_.]pwd|auth)$"
)
IN_TEXT = re.compile(r"(?<=://)[^/\s]*(?=@)|\b(AKIA|ASIA)[A-Z0-9]{16}\b")


def masked(text: str, hyperparameters: dict[str, str]) -> str:
    named = (*os.environ.items(), *hyperparameters.items())
    found = {value for name, value in named if NAME.search(name) and len(value) >= SHORTEST}
    for value in sorted(found, key=len, reverse=True):
        text = text.replace(value, MASK)
    return IN_TEXT.sub(MASK, text)


def withheld(hyperparameters: dict[str, str]) -> list[str]:
    return [
        name
        for name, value in hyperparameters.items()
        if NAME.search(name) or masked(value, hyperparameters) != value
    ]
