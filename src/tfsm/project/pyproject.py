"""The dependencies that a team's pyproject.toml lists, as lines for pip.

pip takes the highest version on any of its indexes, and cannot tie a package to one. So a source
that it cannot honour is refused: a stranger's package of the same name could take its place.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tomli

from tfsm.common.errors import UsageError
from tfsm.common.text import read_text

FILE = "pyproject.toml"


def has_dependencies(file: Path) -> bool:
    try:
        table = tomli.loads(read_text(file))
        of_poetry = table.get("tool", {}).get("poetry", {}).get("dependencies", {})
        return bool(table.get("project", {}).get("dependencies") or of_poetry.keys() - {"python"})
    except (ValueError, AttributeError) as error:
        raise _unusable(file, error) from None


def dependencies(file: Path, extras: Sequence[str] = ()) -> list[str]:
    # Here, since a project's tests read the settings without the packages that these need.
    from tfsm.project import poetry_packages, uv_sources

    try:
        table = tomli.loads(read_text(file))
        lines = _listed(table.get("project", {}), extras)
        options, lines = poetry_packages.for_pip(table, lines, extras, file.parent)
        more, lines = uv_sources.for_pip(table, lines, file.parent)
    except (ValueError, TypeError, AttributeError, LookupError) as error:
        raise _unusable(file, error) from None
    return list(dict.fromkeys([*options, *more, *lines])) if lines else []


def _listed(project: dict[str, Any], extras: Sequence[str]) -> list[str]:
    """An extra may name others through the project's own name, which no index must be asked for."""
    from packaging.requirements import Requirement
    from packaging.utils import canonicalize_name as plain

    optional = {plain(name): own for name, own in project.get("optional-dependencies", {}).items()}
    lines = [*project.get("dependencies", [])]
    lines += [line for extra in extras for line in optional.pop(plain(extra), [])]
    found = []
    for line in lines:  # which grows
        if plain((wanted := Requirement(line)).name) == plain(project.get("name", "")):
            lines += [line for extra in wanted.extras for line in optional.pop(plain(extra), [])]
        else:
            found.append(line.strip())
    return found


def _unusable(file: Path, error: Exception) -> UsageError:
    why = f"{error} is missing" if isinstance(error, KeyError) else str(error).partition("\n")[0]
    return UsageError(
        f"{file}: cannot use its dependencies: {why.rstrip('.')}. Fix that, or list the script's "
        "packages in a requirements.txt and name it as `requirements` in tfsm.toml."
    )
