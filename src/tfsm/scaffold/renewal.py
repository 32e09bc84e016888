"""What `tfsm update` does to each file of a project."""

from dataclasses import dataclass, field
from pathlib import Path

import tomli

from tfsm.common.errors import UsageError
from tfsm.common.text import read_text
from tfsm.project import delivered, pyproject
from tfsm.project.delivered import fingerprint
from tfsm.scaffold import adoption, completion, home, merges, render

# They rely on each other. A project whose pyproject.toml packages the tool keeps its own.
DEVELOPMENT = (pyproject.FILE, ".github", ".pre-commit-config.yaml")


@dataclass
class Plan:
    files: dict[str, bytes] = field(default_factory=dict)  # to write
    obsolete: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)  # those of both that the user has changed
    kept: dict[str, bytes] = field(default_factory=dict)  # in place of these newer ones


def plan(project: Path, template: Path) -> Plan:
    """tfsm/ is replaced whole. Any other file can stay as the user has it."""
    sample, result = delivered.sample(project), Plan()
    wanted, skipped = _wanted(project, template, sample), _skipped(project, sample)
    known, surely_delivered = _known(project, template, sample)
    present = {f"tfsm/{name}" for name in delivered.read_folder(project / "tfsm")}
    for name in sorted({*wanted, *known, *present}):
        file, new, is_tool = project / name, wanted.get(name), name.startswith("tfsm/")
        if not is_tool and (delivered.is_among(name, skipped) or not (sample or new)):
            continue
        if not file.is_file():
            if new is not None and (is_tool or name not in surely_delivered):
                result.files[name] = new
            continue
        now, before = fingerprint(file.read_bytes()), known.get(name, set())
        if new is not None and now == fingerprint(new):
            continue
        if now in before or is_tool:
            is_ours = now in before or name in (delivered.LIST, delivered.COMMIT)
            result.changed += [name] * (not is_ours)
            if new is None:
                result.obsolete.append(name)
            else:
                result.files[name] = new
        elif new is not None and before != {fingerprint(new)} and name != adoption.EXTENSIONS:
            _merge_or_keep(project, name, new, result)
    return result


def _merge_or_keep(project: Path, name: str, new: bytes, result: Plan) -> None:
    merged = old = (project / name).read_bytes()
    if name == merges.LAUNCH:
        merged = merges.launch(project, new)
    if merged == old:
        result.kept[name] = new
    else:
        result.files[name] = merged


def _wanted(project: Path, template: Path, sample: str) -> dict[str, bytes]:
    answers = home.cruft_state(project).get("context", {}).get("cookiecutter", {})
    answers = {name: answer for name, answer in answers.items() if not name.startswith("_")}
    files = render.files(template, project, answers | {"sample": sample or "none"})
    own = project / pyproject.FILE
    if sample and own.is_file() and (named := delivered.ANSWERS.match(read_text(own).encode())):
        files[pyproject.FILE] = delivered.ANSWERS.sub(lambda _: named[0], files[pyproject.FILE])
    return completion.completed(files, home.commit(template), sample)


def _known(project: Path, template: Path, sample: str) -> tuple[dict[str, set[str]], set[str]]:
    """Each file's fingerprints as it may have been delivered, and the files that surely were."""
    if listed := delivered.fingerprints(project):
        inside = (n for n in listed if (project / n).resolve().is_relative_to(project.resolve()))
        return {name: {listed[name]} for name in inside}, set(listed)
    earlier = render.earlier_files(template)
    first, later = earlier["first release"], earlier["later"]
    known = {name: {*first.get(name, []), *later.get(name, [])} for name in {*first, *later}}
    return known, set(first) if sample else set()


def _skipped(project: Path, sample: str) -> list[str]:
    """The user's own files, and what they have told cruft to leave alone."""
    patterns = [*delivered.USERS, *home.cruft_state(project).get("skip", [])]
    if sample and (project / pyproject.FILE).is_file():
        try:
            table = tomli.loads(read_text(project / pyproject.FILE))
        except tomli.TOMLDecodeError as error:
            raise UsageError(f"{pyproject.FILE}: {error}. Fix that line.") from None
        patterns += table.get("tool", {}).get("cruft", {}).get("skip", [])
    return [*patterns, *DEVELOPMENT * delivered.packages_the_tool(project)]
