"""The dependencies that a team's pyproject.toml lists, as lines for pip."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tomli

from tfsm.common.errors import UsageError
from tfsm.common.text import read_text

FILE = "pyproject.toml"


def dependencies(file: Path, extras: Sequence[str] = ()) -> list[str]:
    try:
        table = tomli.loads(read_text(file))
        project = table.get("project", {})
        optional = project.get("optional-dependencies", {})
        poetry = table.get("tool", {}).get("poetry", {}).get("dependencies", {})
        lines = project.get("dependencies") or [
            line for name, value in poetry.items() if (line := _from_poetry(name, value))
        ]
        return [line.strip() for line in lines + [n for e in extras for n in optional.get(e, [])]]
    except (ValueError, TypeError, AttributeError) as error:
        raise UsageError(
            f"{file}: cannot read its dependencies ({error}). Fix that, or list the script's "
            "packages in a requirements.txt and name it as `requirements` in tfsm.toml."
        ) from None


def _from_poetry(name: str, value: Any) -> str:
    details = {"version": value} if isinstance(value, str) else value
    if not isinstance(details, dict) or "version" not in details or "|" in details["version"]:
        raise ValueError(f"pip has no spelling for that of {name}")
    if name == "python" or details.get("optional"):
        return ""
    extras = f"[{','.join(details['extras'])}]" if details.get("extras") else ""
    parts = re.findall(r"([\^~<>=!]*)\s*(\d[^\s,]*)", details["version"])
    marker = f"; {details['markers']}" if "markers" in details else ""
    return name + extras + ",".join(_constraint(*part) for part in parts) + marker


def _constraint(operator: str, version: str) -> str:
    if operator not in ("^", "~"):
        return f"{operator or '=='}{version}"
    numbers = re.findall(r"\d+", version)[:3]
    first_not_zero = next((n for n, text in enumerate(numbers) if int(text)), len(numbers) - 1)
    fixed = numbers[: first_not_zero + 1 if operator == "^" else 2]
    return f">={version},=={'.'.join(fixed)}.*"
