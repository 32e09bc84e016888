"""What `tfsm update` does to each file of a project."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import tomli

from tfsm.common.errors import UsageError
from tfsm.common.text import read_text
from tfsm.project import environments, pyproject
from tfsm.scaffold import adoption, delivered, home, merges, render
from tfsm.scaffold.delivered import fingerprint


@dataclass
class Plan:
    files: dict[str, bytes] = field(default_factory=dict)  # to write
    obsolete: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)  # those of both that the user has changed
    kept: dict[str, bytes] = field(default_factory=dict)  # in place of these newer ones


def plan(project: Path, template: Path) -> Plan:
    """The files of tfsm/ depend on each other. Any other can stay as the user has it."""
    wanted, skipped = _wanted(project, template), (*delivered.USERS, *_skipped(project))
    known, surely_delivered = _known(project, template)
    is_generated, result = environments.is_generated(project), Plan()
    listing = wanted.pop(delivered.LIST)
    for name in sorted({*wanted, *known}):
        file, new, is_tool = project / name, wanted.get(name), name.startswith("tfsm/")
        if not is_tool and (delivered.is_among(name, skipped) or not (is_generated or new)):
            continue
        if not file.is_file():
            if new is not None and (is_tool or name not in surely_delivered):
                result.files[name] = new
            continue
        now, before = fingerprint(file.read_bytes()), known.get(name, set())
        if new is not None and (now == fingerprint(new) or before == {fingerprint(new)}):
            continue  # it is new already, or only the user has changed it
        if now in before or is_tool:
            result.changed += [name] * (now not in before)
            if new is None:
                result.obsolete.append(name)
            else:
                result.files[name] = new
        elif new is not None and name != adoption.EXTENSIONS:
            _merge_or_keep(project, name, new, result)
    if (
        not (project / delivered.LIST).is_file()
        or read_text(project / delivered.LIST) != listing.decode()
    ):
        result.files[delivered.LIST] = listing  # last, so an update that is cut off can be repeated
    return result


def _merge_or_keep(project: Path, name: str, new: bytes, result: Plan) -> None:
    merged = old = (project / name).read_bytes()
    if name == merges.LAUNCH:
        merged = merges.launch(project, new)
    if merged == old:
        result.kept[name] = new
    else:
        result.files[name] = merged


def _wanted(project: Path, template: Path) -> dict[str, bytes]:
    answers = home.cruft_state(project).get("context", {}).get("cookiecutter", {})
    answers = {name: answer for name, answer in answers.items() if not name.startswith("_")}
    files = render.files(template, project, answers)
    if not environments.is_generated(project):
        return render.for_a_repository(files)
    if named := delivered.ANSWERS.match(read_text(project / pyproject.FILE).encode()):
        files[pyproject.FILE] = delivered.ANSWERS.sub(lambda _: named[0], files[pyproject.FILE])
    return files


def _known(project: Path, template: Path) -> tuple[dict[str, set[str]], set[str]]:
    """Each file's fingerprints as it may have been delivered, and the files that surely were."""
    if (project / delivered.LIST).is_file():
        try:
            listed = dict(json.loads(read_text(project / delivered.LIST)))
        except (ValueError, TypeError) as error:
            raise UsageError(
                f"Cannot read {delivered.LIST} ({error}). Restore it from git."
            ) from None
        inside = (n for n in listed if (project / n).resolve().is_relative_to(project.resolve()))
        return {name: {listed[name]} for name in inside}, set(listed)
    earlier = render.earlier_files(template)
    first, later = earlier["first release"], earlier["later"]
    known = {name: {*first.get(name, []), *later.get(name, [])} for name in {*first, *later}}
    return known, set(first) if environments.is_generated(project) else set()


def _skipped(project: Path) -> list[str]:
    """What the user has told cruft to leave alone."""
    patterns = list(home.cruft_state(project).get("skip", []))
    if environments.is_generated(project):
        try:
            table = tomli.loads(read_text(project / pyproject.FILE))
        except tomli.TOMLDecodeError as error:
            raise UsageError(f"{pyproject.FILE}: {error}. Fix that line.") from None
        patterns += table.get("tool", {}).get("cruft", {}).get("skip", [])
    return patterns
