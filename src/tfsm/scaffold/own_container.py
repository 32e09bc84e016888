"""A repository that brings its own container: the Dockerfile, and the program that trains in it."""

import re
from pathlib import Path

from tfsm.common.text import read_text

NAMED = re.compile(r"(?m)^\s*(?:ENV\s+SAGEMAKER_PROGRAM[\s=]|ENTRYPOINT\b).*?([\w.-]+\.py)\b")
STARTED = re.compile(r"(?m)^[^#\n]*\bpython[\d.]*\s.*?([\w.-]+\.py)\b")


def program(dockerfile: Path, files: list[Path]) -> Path | None:
    """SageMaker starts `train`, unless the image names another."""

    def called(name: str) -> Path | None:
        found = [file for file in files if file.name == name]
        beside = [file for file in found if file.is_relative_to(dockerfile.parent)]
        return next(iter(beside or found), None)

    if not (train := called("train")):
        named = NAMED.search(read_text(dockerfile))
        return called(named[1]) if named else None
    text = train.read_text(encoding="utf-8-sig", errors="replace")
    if not re.match(r"#!.*sh\b", text):
        return train
    started = STARTED.search(text)
    return called(started[1]) if started else None
