"""How pip spells a source of uv's or Poetry's. One that it cannot honour raises ValueError."""

import re
from collections.abc import Iterable
from pathlib import Path

import tomli

from tfsm.common.text import read_text

PYPI = "https://pypi.org/simple"
ONE_INDEX = (
    "so a stranger's package of the same name could be installed. Use one index that serves all "
    "packages, or give the address of a wheel"
)


def only_index(addresses: Iterable[str]) -> str:
    """Of those that are searched for any package."""
    first, *others = {address.rstrip("/") for address in addresses} or {PYPI}
    if others:
        raise ValueError(f"pip cannot search several indexes in their order, {ONE_INDEX}")
    return first


def options(index: str) -> list[str]:
    """With none, the user's own pip settings hold."""
    return [] if index == PYPI else [f"--index-url {index}"]


def check_index(package: str, source: str, address: str, index: str) -> None:
    if address.rstrip("/") != index:
        raise ValueError(f"pip cannot take {package} from the source {source!r} alone, {ONE_INDEX}")


def line(start: str, marker: object) -> str:
    return f"{start} ; {marker}" if marker else start


def local(package: str, path: str, extras: Iterable[str], folder: Path) -> str:
    if not (folder / path).exists():
        raise ValueError(f"{package} is not at {path}")
    if (described := folder / path / "pyproject.toml").is_file():
        tools = tomli.loads(read_text(described)).get("tool", {})
        uv, poetry = tools.get("uv", {}), tools.get("poetry", {})
        if uv.get("sources") or uv.get("index") or poetry.get("source"):
            raise ValueError(f"pip would ignore the sources that {package} has of its own")
    start = "" if re.match(r"\.\.?/|/|\w:", path) else "./"
    return start + path + (f"[{','.join(sorted(extras))}]" if extras else "")
