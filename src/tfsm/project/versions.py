"""The TensorFlow versions that `framework_version` may name. Standard library only."""

from __future__ import annotations

import re
from typing import NamedTuple


class Version(NamedTuple):
    release: str  # the last one
    newest_python: int  # the minor version that it has builds up to
    image_python: int  # that of AWS's image, or of the one that is built in its place
    aws_release: str = ""  # empty if AWS has no training image


VERSIONS = {
    "2.12": Version("2.12.1", 11, 10, "2.12.0"),
    "2.13": Version("2.13.1", 11, 10, "2.13.0"),
    "2.14": Version("2.14.1", 11, 10, "2.14.1"),
    "2.15": Version("2.15.1", 11, 10),
    "2.16": Version("2.16.2", 12, 10, "2.16.2"),
    "2.17": Version("2.17.1", 12, 10),
    "2.18": Version("2.18.1", 12, 10, "2.18.0"),
    "2.19": Version("2.19.1", 12, 12, "2.19.0"),
    "2.20": Version("2.20.0", 13, 12),
    "2.21": Version("2.21.0", 13, 12, "2.21.0"),
}
OLDEST, *_, DEFAULT = VERSIONS
FIRST_WITH_KERAS_3 = "2.16"


def numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)[:2]))


def minor(text: str) -> str:
    """2.13 for 2.13.1."""
    return ".".join(map(str, numbers(text)))


def nearest(text: str, on_aws: bool = False) -> str:
    """The same if it is there, or else the next newer one."""
    names = [name for name, version in VERSIONS.items() if version.aws_release or not on_aws]
    return next((name for name in names if numbers(name) >= numbers(text)), names[-1])


def has_keras_2(text: str) -> bool:
    return numbers(text) < numbers(FIRST_WITH_KERAS_3)
