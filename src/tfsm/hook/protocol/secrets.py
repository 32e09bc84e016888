"""Tell what is a secret, to keep it out of a job's request, a record, a log and a failure reason.

`submit` refuses what is found here, so a tokenizer's `eos_token` or a `label_key` must pass.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping

MASK = "******"
SHORTEST = 6  # a shorter value would mask ordinary words and numbers
DECLARED = "TFSM_SECRET_NAMES"  # a variable that lists those of [secrets], whatever they are called
FILE = "secrets.json"  # beside a cloud job's description: where in Secrets Manager each one is

# Of a name, written as lower_case_words.
SURE = re.compile(
    r"secret|passw(or)?d|passphrase|credential|authorization|(^|_)pwd$"
    r"|(api|access|private|account|app|auth|license|subscription|signing|encryption|wandb)_?key"
    r"|(^|_)(db|sql|smtp|ftp|proxy|user|admin)_?(pass|pw)$"
)
ABOUT_ONE = re.compile(
    r"_(name|id|arn|path|file|dir|env|var|region|size|len|length|bits|dim|weight|type|header)s?$"
)
OF_A_TOKENIZER = re.compile(
    r"(^|_)(bos|eos|sos|eot|pad|padding|unk|unknown|oov|sep|cls|class|mask|blank|start|end|stop"
    r"|special|placeholder|initializer|image|per|by|next|first|last|max|min|num)_?token$"
)
LIKELY = re.compile(r"(^|_)(key|auth|pass|pat|sig|signature|cookie)$")
OF_DATA = re.compile(
    r"(^|_)(label|target|feature|image|input|output|text|data|column|sort|metric|monitor|primary"
    r"|partition|s3|object|cache|kms|public|rng)_key$"
)

# Of a value.
HARMLESS = re.compile(
    r"(?i)|true|false|yes|no|none|null|\*+|\$\{\w+\}?|<[^<>]*>|\[\w*\]|arn:aws\S+|s3://\S+"
    r"|(~|\.\.?|/(opt|home|tmp|etc|var|run|mnt|users))/\S*|[\w/.-]+\.(json|ya?ml|txt|pem|csv)"
)
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")
WORD = re.compile(r"[a-z]{0,20}([A-Z][a-z]{2,20})*\d{0,8}|[A-Z]{1,4}\d?")

# Within a text.
LOGIN = re.compile(r"(?i)\b(?P<scheme>[a-z][a-z0-9+]{0,30})://(?P<login>[^/\s\"]+)@")
PLACEHOLDER = re.compile(r"\$\{\w+\}")
PAIR = re.compile(
    r"""(?x) (?<![\w.-]) (?P<name>[\w.-]+) (?P<sign>\\?["']\s*:|\s*=|:(?!//)) [ ]*
    (?= \\?"(?P<double>[^"]*?)\\?" | '(?P<single>[^']*)' | (?P<bare>[^\s"'&;,}]+) )"""
)
SHAPES = re.compile(
    r"""(?x) \b(?:AKIA|ASIA)[A-Z0-9]{16}\b | \bAIza[\w-]{35} | \b(?:hf|gh[pousr])_[A-Za-z0-9]{30,}
    | \b(?:github_pat_|glpat-|xox[abeprs]-|sk-(?:proj|ant)-|pypi-Ag)[\w-]{20,}
    | \bsk-[A-Za-z0-9]{32,} | \beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+
    | -----BEGIN[A-Z ]*PRIVATE[ ]KEY-----[^-]*
    | (?:(?i:authorization)\W{1,6}(?i:bearer|basic|token)|\bBearer)[ ](?P<token>[\w.~+/=-]{6,})
    | https?://(?: hooks\.[^/\s]+/ | [^/\s]*webhook[^/\s]*/ | api\.telegram\.org/bot
        | [^\s"']{1,200}?/(?:webhooks?|hooks)/ ) (?P<hook>[^\s"']+)"""
)


def is_secret(name: str, value: str) -> bool:
    """By its name. `spans` finds one by its looks."""
    name = re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).strip("_").lower()
    if HARMLESS.fullmatch(value) or ABOUT_ONE.search(name) or (name == "pwd" and value[0] == "/"):
        return False
    if SURE.search(name) or ("webhook" in name and "://" in value):
        return True
    if NUMBER.fullmatch(value):
        return False
    if name.endswith("token"):
        return not OF_A_TOKENIZER.search(name)
    return bool(LIKELY.search(name)) and not (OF_DATA.search(name) or _is_words(value))


def logins(text: str) -> Iterator[tuple[int, int]]:
    """Where an address holds a password or a token, and not just a user's name or ${NAME}."""
    for found in LOGIN.finditer(text):
        user, _, password = PLACEHOLDER.sub("", found["login"]).partition(":")
        if password.strip("*") or ("http" in found["scheme"] and not _is_user(user)):
            yield found.span("login")


def spans(text: str) -> list[tuple[int, int]]:
    """Where the text holds a secret: in an address, a connection string, JSON and the like."""
    found = [*logins(text), *(each.span(each.lastgroup or 0) for each in SHAPES.finditer(text))]
    for pair in PAIR.finditer(text):
        value = pair.lastgroup or 0
        is_prose = pair["sign"] == ":" and _is_words(pair[value]) and pair["name"].isalpha()
        if is_secret(pair["name"], pair[value]) and not is_prose:  # as in "Unknown token: the"
            found.append(pair.span(value))
    return sorted(found)


def masked(text: str, hyperparameters: Mapping[str, str]) -> str:
    known = set()
    for name, value in (*os.environ.items(), *hyperparameters.items()):
        if name != "PWD":
            known |= {value} if is_secret(name, value) else {value[a:b] for a, b in spans(value)}
    known = {value for value in known if len(value) >= SHORTEST} | declared(os.environ)
    for value in sorted(known, key=len, reverse=True):
        text = text.replace(value, MASK)
    parts, position = [], 0
    for start, end in spans(text):
        if start >= position:
            parts += [text[position:start], MASK]
        position = max(position, end)
    return "".join(parts) + text[position:]


def withheld(hyperparameters: Mapping[str, str]) -> list[str]:
    return [
        name
        for name, value in hyperparameters.items()
        if is_secret(name, value) or masked(value, hyperparameters) != value
    ]


def pairs(words: list[str]) -> list[tuple[str, str]]:
    """The names and values of a command line, as in `--token abc` or `db.password=abc`."""
    found = [(word, after) for word, after in zip(words, words[1:]) if word.startswith("-")]
    found = [(word, after) for word, after in found if "=" not in word and after[:1] != "-"]
    assigned = (re.fullmatch(r"(?s)([\w.+~/-]+)=(.*)", word) for word in words)
    return found + [(each[1], each[2]) for each in assigned if each]


def named(hyperparameters: Mapping[str, str], words: list[str]) -> dict[str, str]:
    """With the secrets among a command line's words."""
    found = [value for name, value in pairs(words) if is_secret(name, value)]
    return {**hyperparameters, **{f"secret {n}": value for n, value in enumerate(found)}}


def masked_words(words: list[str], hyperparameters: Mapping[str, str]) -> list[str]:
    """However short a secret among them is."""
    own, known = set(named({}, words).values()), named(hyperparameters, words)
    return [MASK if {word, word.partition("=")[2]} & own else masked(word, known) for word in words]


def declared(variables: Mapping[str, str]) -> set[str]:
    """The values of [secrets]. A log may show one of several lines a line at a time."""
    values = [variables.get(name, "") for name in variables.get(DECLARED, "").split()]
    lines = [line.strip() for value in values for line in value.splitlines()]
    return {v for v in values if len(v) > 3} | {line for line in lines if len(line) >= SHORTEST}


def replacements(variables: Mapping[str, str]) -> dict[bytes, bytes]:
    """What to replace in a script's output."""
    return {os.fsencode(value): MASK.encode() for value in declared(variables)}


def masked_output(chunks: Iterable[bytes], variables: Mapping[str, str]) -> Iterator[bytes]:
    """An end that may be the start of a secret waits for the next chunk."""
    values, held = sorted(replacements(variables), key=len, reverse=True), b""
    for chunk in chunks:
        data = held + chunk
        for value in values:
            data = data.replace(value, MASK.encode())
        starts = (n for v in values for n in range(1, len(v)) if data.endswith(v[:n]))
        cut = len(data) - max(starts, default=0)
        yield data[:cut]
        held = data[cut:]
    yield held


def _is_words(value: str) -> bool:
    """As a column, a metric or a file is named, and no key is."""
    return all(WORD.fullmatch(part) for part in re.split(r"[-_./:,\s]+", value))


def _is_user(name: str) -> bool:
    return name in (MASK, "__token__") or (len(name) < 20 and _is_words(name))
