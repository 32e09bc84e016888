"""What `tfsm init` adds to a team's repository."""

import html
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomli
import tomli_w

from tfsm.common import STATE
from tfsm.common.errors import UsageError
from tfsm.ide import mappings
from tfsm.project import delivered, settings
from tfsm.scaffold import completion, merges

EXTENSIONS = ".vscode/extensions.json"
# The team's patterns, such as data/, must not hide a part of the tool from git.
IGNORED = [f"/{STATE}/", "!/tfsm/**", "/tfsm/**/__pycache__/", "/output/[0-9]*/"]


def files(
    project: Path, commit: str, generated: dict[str, bytes], values: dict[str, Any]
) -> dict[str, bytes]:
    """tfsm.toml comes last: with it, the project counts as set up."""
    text = _settings_text(generated[settings.FILE].decode(), values)
    source = settings.load(project, text=text, require_data=False).source
    found = completion.completed(generated, commit, sample="")
    local_root = html.escape(mappings.collapse(source, project)).encode()
    for name in delivered.MAPPED:
        found[name] = found[name].replace(b"$PROJECT_DIR$/training", local_root)
    if taken := next(_taken(project, found), None):
        raise UsageError(
            f"{taken} is taken, and tfsm needs that name. Rename yours and try again. "
            "Nothing was written."
        )
    if (project / EXTENSIONS).exists():
        del found[EXTENSIONS]
    new = [] if (project / merges.WORKSPACE).exists() else [f"/{merges.WORKSPACE}"]
    return found | {
        merges.LAUNCH: merges.launch(project, generated[merges.LAUNCH]),
        merges.WORKSPACE: merges.workspace(project, generated[merges.WORKSPACE]),
        merges.GITIGNORE: merges.gitignore(project, IGNORED + new),
        settings.FILE: text.encode(),
    }


def _settings_text(text: str, values: dict[str, Any]) -> str:
    """The template's, with its comments. A team's default tags stay."""
    tags = tomli.loads(text)["tags"] | values.get("tags", {})
    whole: dict[str, Any] = {"hyperparameters": {}, **values, "tags": tags}
    for name, value in whole.items():
        is_table = isinstance(value, dict)
        old = re.search(rf"(?m)^\[{name}\]\n(.+\n)*" if is_table else f"(?m)^{name} = .*\n", text)
        start, end = old.span() if old else (len(text), len(text))
        text = text[:start] + tomli_w.dumps({name: value}) + text[end:]
    return text


def _taken(project: Path, ours: dict[str, bytes]) -> Iterator[str]:
    """Letter case aside, as a colleague may be on macOS. An init that was cut off takes nothing."""
    for path in project.iterdir():
        name = path.name.lower()
        is_no_folder = name in ("tfsm", STATE, "output") and not path.is_dir()
        if name in ("tfsm.py", settings.FILE) or is_no_folder or name == "tfsm" != path.name:
            yield path.name
    for name, content in delivered.read_folder(project / "tfsm").items():
        if ours.get(f"tfsm/{name}") != content and not name.endswith(".partial"):
            yield "tfsm/"
    configurations = {_identity(ours[name]) for name in ours if name.startswith(".run/")}
    for file in [*project.glob(".run/*.xml"), *project.glob(".idea/runConfigurations/*.xml")]:
        name = file.relative_to(project).as_posix()
        content = file.read_bytes() if os.path.isfile(file) else b""
        is_alike = name.lower() in map(str.lower, ours) or _identity(content) in configurations
        if is_alike and ours.get(name) != content:
            yield name


def _identity(configuration: bytes) -> tuple[bytes, ...]:
    """PyCharm tells run configurations apart by their name and their type."""
    found = re.search(rb'<configuration [^>]*?name="([^"]*)" type="([^"]*)"', configuration)
    return found.groups() if found else ()
