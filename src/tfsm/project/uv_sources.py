"""Apply uv's sources and indexes to lines for pip."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomli
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name as plain

from tfsm.common.text import read_text
from tfsm.project import package_sources


def for_pip(table: dict[str, Any], lines: list[str], folder: Path) -> tuple[list[str], list[str]]:
    """Give options and packages."""
    layers = [*_of_workspace(folder), (folder, table.get("tool", {}).get("uv", {}))]
    layers += [(home, _read(home / "uv.toml")) for home, _ in layers]
    settings = {key: value for _, layer in layers for key, value in layer.items()}
    indexes = [each for _, layer in layers for each in layer.get("index", [])]
    default = next((each["url"] for each in indexes if each.get("default")), None)
    searched = [each["url"] for each in indexes if not each.get("explicit")]
    searched += settings.get("extra-index-url", [])
    index = package_sources.only_index(
        [default or settings.get("index-url") or package_sources.PYPI, *searched]
    )
    options = package_sources.options(index) + ["--no-index"] * bool(settings.get("no-index"))
    options += [f"--find-links {place}" for place in settings.get("find-links", [])]
    sources = {
        plain(name): [each | {"home": home} for each in (v if isinstance(v, list) else [v])]
        for home, layer in layers
        for name, v in layer.get("sources", {}).items()
    }
    addresses = {each.get("name"): each["url"] for each in indexes}
    found: list[str] = []
    for line in lines:
        name = plain(re.split(r"[^\w.-]", line)[0])
        for source in sources.get(name, []):
            if named := source.get("index"):
                package_sources.check_index(name, named, addresses.get(named, ""), index)
        elsewhere = [source for source in sources.get(name, []) if "index" not in source]
        found += _lines(Requirement(line), elsewhere, folder) if elsewhere else [line]
    return options, found


def _read(file: Path) -> dict[str, Any]:
    return tomli.loads(read_text(file)) if file.is_file() else {}


def _of_workspace(folder: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """A member has the sources of its workspace too."""
    for parent in folder.parents:
        if (parent / "pyproject.toml").is_file():
            uv = _read(parent / "pyproject.toml").get("tool", {}).get("uv", {})
            members = uv.get("workspace", {}).get("members", [])
            if any(folder in parent.glob(pattern) for pattern in members if pattern != "."):
                yield parent, uv
            return


def _lines(wanted: Requirement, sources: list[dict[str, Any]], folder: Path) -> Iterator[str]:
    """Where no source's marker holds, uv takes the package from the index."""
    from poetry.core.version.markers import parse_marker

    rest = parse_marker(str(wanted.marker or ""))
    name = wanted.name + (f"[{','.join(sorted(wanted.extras))}]" if wanted.extras else "")
    choices = []
    for source in sources:
        marker = parse_marker(source.get("marker", ""))
        choices.append((_place(wanted, name, source, folder), rest.intersect(marker)))
        rest = rest.intersect(marker.invert())
    for start, marker in [*choices, (f"{name}{wanted.specifier}", rest)]:
        if not marker.is_empty():
            yield package_sources.line(start, "" if marker.is_any() else marker)


def _place(wanted: Requirement, name: str, source: dict[str, Any], folder: Path) -> str:
    inner = f"#subdirectory={source['subdirectory']}" if "subdirectory" in source else ""
    if "git" in source:
        version = source.get("rev") or source.get("tag") or source.get("branch")
        address = "git+" + source["git"].removeprefix("git+")
        return f"{name} @ {address}{f'@{version}' if version else ''}{inner}"
    if "url" in source:
        return f"{name} @ {source['url']}{inner}"
    if "path" in source and source["home"] == folder:
        return package_sources.local(wanted.name, source["path"], wanted.extras, folder)
    raise ValueError(
        f"pip knows no uv workspace, from which {wanted.name} comes. Such a package can go under "
        "`libraries`"
    )
