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
    given = (*os.environ.items(), *hyperparameters.items())
    found = {value for name, value in given if _is_secret(name, value) and len(value) >= SHORTEST}
    for value in sorted(found, key=len, reverse=True):
        text = text.replace(value, MASK)
    return IN_TEXT.sub(MASK, text)


def withheld(hyperparameters: dict[str, str]) -> list[str]:
    return [
        name
        for name, value in hyperparameters.items()
        if _is_secret(name, value) or masked(value, hyperparameters) != value
    ]


def named(hyperparameters: dict[str, str], words: list[str]) -> dict[str, str]:
    """With the secrets among a command line's words, as `--token abc` or `db.password=abc`."""
    pairs = [(word, after) for word, after in zip(words, words[1:]) if word.startswith("-")]
    pairs = [(word, after) for word, after in pairs if "=" not in word and after[:1] != "-"]
    pairs += [(word.partition("=")[0], word.partition("=")[2]) for word in words if "=" in word]
    found = {
        f"secret {n}": pair[1] for n, pair in enumerate(pairs) if pair[1] and _is_secret(*pair)
    }
    return {**hyperparameters, **found}


def masked_words(words: list[str], hyperparameters: dict[str, str]) -> list[str]:
    """However short a secret among them is."""
    own, known = set(named({}, words).values()), named(hyperparameters, words)
    return [MASK if {word, word.partition("=")[2]} & own else masked(word, known) for word in words]


def _is_secret(name: str, value: str) -> bool:
    return bool(SURE.search(name) or (LIKELY.search(name) and not value.isdecimal()))
