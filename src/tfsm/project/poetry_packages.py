"""Poetry's dependencies and sources, as lines for pip. Poetry's own library reads them."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name as plain

from tfsm.project import package_sources

PLACES = {"git", "url", "path", "file"}


def for_pip(
    table: dict[str, Any], lines: list[str], extras: Sequence[str], folder: Path
) -> tuple[list[str], list[str]]:
    """Give options and packages. `lines` are those of [project], to which Poetry's table adds."""
    poetry = table.get("tool", {}).get("poetry", {})
    sources = {each["name"].lower(): each for each in poetry.get("source", [])}
    addresses = {name: each.get("url", package_sources.PYPI) for name, each in sources.items()}
    first = [addresses[name] for name, each in sources.items() if _is_primary(each)]
    index = package_sources.only_index(first)
    asked = {plain(name) for extra in extras for name in poetry.get("extras", {}).get(extra, [])}
    only_adds = bool(table.get("project", {}).get("dependencies"))
    listed = [(plain(Requirement(line).name), line) for line in lines]
    found = []
    for name, value in poetry.get("dependencies", {}).items():
        if name == "python" or (only_adds and plain(name) not in dict(listed)):
            continue
        for each in value if isinstance(value, list) else [value]:
            details = {"version": each} if isinstance(each, str) else each
            if details.get("optional") and not only_adds and plain(name) not in asked:
                continue
            if source := details.get("source"):
                address = ({"pypi": package_sources.PYPI} | addresses).get(source.lower(), "")
                package_sources.check_index(name, source, address, index)
            if not only_adds or PLACES & details.keys():
                found.append((plain(name), _line(name, details, folder)))
    kept = [line for name, line in listed if name not in dict(found)]
    return package_sources.options(index), kept + [line for _, line in found if line]


def _is_primary(source: dict[str, Any]) -> bool:
    """Poetry asks PyPI before any other kind, as pip will."""
    priority = source.get("priority", "secondary" if source.get("secondary") else "primary")
    return priority in ("primary", "default")


def _line(name: str, details: dict[str, Any], folder: Path) -> str:
    from poetry.core.factory import Factory

    path = details.get("path") or details.get("file")
    described = {key: v for key, v in details.items() if key not in ("path", "file")}
    wanted = Factory.create_dependency(name, described)
    if wanted.marker.is_empty():
        return ""
    if path:
        start = package_sources.local(name, path, wanted.extras, folder)
    elif PLACES & details.keys():
        start = wanted.base_pep_508_name
    else:
        start = wanted.complete_pretty_name + _versions(name, wanted.constraint)
    return package_sources.line(start, "" if wanted.marker.is_any() else wanted.marker)


def _versions(name: str, versions: Any) -> str:
    """pip has no "or", so ranges must touch, as in ^1 || ^2."""
    from poetry.core.constraints.version import VersionRange

    text = "" if versions.is_any() else str(versions)
    if "||" in text and all(a.max and a.max.stable == b.min for a, b in pairwise(versions.ranges)):
        first, last = versions.ranges[0], versions.ranges[-1]
        text = str(VersionRange(first.min, last.max, first.include_min, last.include_max))
    if "||" in text or versions.is_empty():
        raise ValueError(f"pip has no spelling for the versions {text} of {name}")
    return "==" * text[:1].isdigit() + text
