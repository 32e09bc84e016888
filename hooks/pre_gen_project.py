"""Refuse bad answers, and a folder whose files would be overwritten."""

import json
import re
import sys
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ANSWERS: dict[str, Any] = json.loads(r"""{{ cookiecutter | tojson }}""")

IMAGE = (
    r"([A-Za-z0-9.-]+(:[0-9]+)?/)?"  # registry
    r"[a-z0-9]+(([./_]|__|-+)[a-z0-9]+)*"  # repository
    r"(:\w[\w.-]{0,127})?(@sha256:[0-9a-f]{64})?"
)
TAG = r" *[^=, ][^=,]*=[^,]*"
RULES = {
    "project_name": (r".{1,200}", "must have 1 to 200 characters"),
    "project_slug": (
        r"[A-Za-z0-9]([\w.-]{0,62}[A-Za-z0-9])?",
        "must be 1 to 64 ASCII letters, digits, '-', '_' or '.', and start and end with no symbol",
    ),
    "debug_port": (r"[1-9][0-9]{3,4}", "must be a whole number from 1024 to 65535"),
    "image": (IMAGE, "must be sagemaker, slim or an image reference such as team/trainer:1.0"),
    "role": (r"[\w+=,.@:/-]*", "must be empty, or an IAM role's name or ARN"),
    "region": (r"([a-z]+(-[a-z]+)+-[0-9]+)?", "must be empty, or a region such as eu-west-1"),
    "tags": (f"({TAG}(,{TAG})*)?", "must be empty, or pairs such as team=vision,stage=dev"),
}
# Windows keeps the first kind for devices; pip could not tell the project from the second.
RESERVED_SLUG = r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|tensorflow|keras|sagemaker-train|pytest|pip"
GENERATED = [".github", ".gitattributes", ".gitignore", ".idea/workspace.xml", ".run", "README.md"]
GENERATED += [
    "data",
    "docker",
    "fetch_mnist.py",
    "pyproject.toml",
    "tests",
    ".pre-commit-config.yaml",
]
GENERATED += ["tfsm", "tfsm.toml", "training"]
GENERATED += [f".vscode/{name}.json" for name in ("extensions", "launch", "settings")]


def problems() -> Iterator[str]:
    for name, (pattern, rule) in RULES.items():
        answer = str(ANSWERS[name])
        if any(unicodedata.category(c) in ("Cc", "Cs") or c in "\ufffe\uffff" for c in answer):
            yield f"{name} {answer!r} must not hold control characters."
        elif not answer.strip() and name == "project_name":
            yield f"{name} must not be blank."
        elif not re.fullmatch(pattern, answer, re.ASCII):
            yield f"{name} {answer!r} {rule}."
    if not 1024 <= int(ANSWERS["debug_port"]) <= 65535:
        yield f"debug_port {ANSWERS['debug_port']!r} {RULES['debug_port'][1]}."
    if re.fullmatch(RESERVED_SLUG, str(ANSWERS["project_slug"]), re.IGNORECASE):
        yield (
            f"project_slug {ANSWERS['project_slug']!r} must not be the name of "
            "a Windows device or of a package that the project needs."
        )
    keys = [pair.partition("=")[0].strip() for pair in ANSWERS["tags"].split(",")]
    if len(set(keys)) < len(keys):
        yield f"tags {ANSWERS['tags']!r} must name each tag once."
    if existing := [name for name in GENERATED if Path(name).exists()]:
        yield (
            f"project_slug: {Path.cwd()} already holds {existing[0]}, which would be overwritten. "
            "Choose another folder, or run `tfsm init` or `tfsm update` in that one."
        )


if problem := next(problems(), None):
    sys.exit(f"Error: {problem}")
