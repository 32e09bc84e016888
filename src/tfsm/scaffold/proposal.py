"""The settings that `tfsm init` proposes: from its flags, the team's launcher, and the files."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tfsm.common.errors import UsageError
from tfsm.hook.protocol.diagnostics import swallowed
from tfsm.project import entry, job_names, pins, requirements, settings, versions
from tfsm.project.settings import named, path_from
from tfsm.scaffold.survey import Repository
from tfsm.scaffold.takeover import Takeover


@dataclass
class Proposal:
    script: Path
    others: list[Path]  # that it might have been
    requirements: Path | None
    values: dict[str, Any] = field(default_factory=dict)
    channels: dict[str, str] = field(default_factory=dict)  # empty text for one with no folder
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # that only the launcher shows


def make(repository: Repository, launcher: Takeover | None, flags: Mapping[str, Any]) -> Proposal:
    root = repository.root
    dockerfile, program = repository.container
    is_own = launcher.has_own_image if launcher else bool(program)
    launched = (launcher and launcher.script) or (program if is_own else None)
    if launcher and launcher.missing and not (flags["script"] or repository.scripts()):
        raise UsageError(
            f"{launcher.missing}. If the launcher writes or fetches it, do that first. Or name "
            "the script: tfsm init --script train.py"
        )
    script, others = _script(repository, launched, flags["script"], flags["source"])
    if flags["source"]:
        source = path_from(root, flags["source"])
    elif script == launched:
        source = (launcher and launcher.source) or script.parent
    else:
        source = repository.source(script)
    if not settings.is_inside(script, source):
        raise UsageError(f"{script} is outside the source folder, {source}. Fix --source.")
    if launcher and is_own and not dockerfile:
        launcher.lacks_image()

    values: dict[str, Any] = {"job_prefix": job_names.plain(root.name)}  # a clone may be renamed
    values |= launcher.values if launcher else {}
    listed = flags["requirements"] or values.pop("requirements", "")
    listed = (
        path_from(root, listed) if listed else repository.requirements(script, source, launched)
    )
    is_module = flags["script"] and not path_from(root, flags["script"]).is_file()
    is_module = is_module and not flags["script"].endswith(".py")
    module = flags["script"] if is_module else repository.module(script, source)
    values |= {"script": module or named(script, root), "source": named(source, root)}
    if listed and listed != source / requirements.FILE:
        values["requirements"] = named(listed, root)

    version = launcher.version if launcher else ""
    if is_own and dockerfile:
        values["image"] = named(dockerfile, root)
        version = pins.of_dockerfile(dockerfile)[0] or version
    if flags["image"]:
        values["image"] = flags["image"]
    with swallowed("read the requirements", UsageError):  # the check before writing names it
        version = (listed and pins.tensorflow_of(requirements.of_file(listed, root))) or version
    channels = _channels(repository, script, launcher.channels if launcher else None, flags["data"])
    values["channels"] = {name: place for name, place in channels.items() if place}
    found = Proposal(script, others, listed, values, channels, launcher.notes if launcher else [])
    if launcher and flags["data"] is None:
        unknown = [name for name in launcher.channels or () if not channels[name]]
        if unknown or launcher.lacks_channels and not values["channels"]:
            what = ", ".join(unknown) or "data"
            found.problems.append(
                f"The launcher passes {what}, from a place that [channels] lacks."
            )
    if version:
        _set_version(found, version)
    return found


def _set_version(found: Proposal, version: str) -> None:
    found.values["framework_version"] = nearest = versions.nearest(version)
    found.values["keras2"] = versions.has_keras_2(version)
    if nearest != version:
        found.notes.append(
            f"tfsm does not support TensorFlow {version}, so framework_version is {nearest}, the "
            "nearest that it does."
        )
    if version.startswith("1."):
        found.problems.append("The script is for TensorFlow 1. Port it, or use tf.compat.v1 in it.")


def _script(
    repository: Repository, launched: Path | None, given: str | None, source: str | None
) -> tuple[Path, list[Path]]:
    root = repository.root
    folder = path_from(root, source or ".")
    if not folder.is_dir():
        raise UsageError(f"--source: there is no folder {source!r}. Fix the path.")
    if given:
        files = (path_from(start, given) for start in (root, folder))
        script = entry.file_of(given, folder, []) or next(filter(entry.is_script, files), None)
        if not script:
            raise UsageError(
                f"--script: there is no Python file or module {given!r}. Fix the name."
            )
        return script, []
    if launched and launched.is_relative_to(folder):
        return launched, []
    if purpose := repository.other_purpose():
        raise UsageError(
            f"This repository only {purpose}, and trains nothing, so tfsm has no job to debug. "
            "If it does train, name the script: tfsm init --script train.py"
        )
    if not (scripts := [file for file in repository.scripts() if file.is_relative_to(folder)]):
        raise UsageError(
            f"Found no training script in {folder}. Run this at the top of your repository, or "
            "name the script: tfsm init --script train.py"
        )
    return scripts[0], scripts[1:]


def _channels(
    repository: Repository,
    script: Path,
    launched: dict[str, str] | None,
    given: Sequence[str] | None,
) -> dict[str, str]:
    root = repository.root
    folders = repository.channels(script, list(launched or ()))
    found = {name: named(folder, root) if folder else "" for name, folder in folders.items()}
    if launched is not None:
        found = {name: place or found.get(name, "") for name, place in launched.items()}
    if given is None:
        return found
    channels = {}
    for text in filter(None, given):
        pair = re.fullmatch(r"([\w.-]+)=(.*)", text)
        name, place = pair.groups() if pair else (next(iter(found), "train"), text)
        if name in channels:
            raise UsageError(f"--data gives {name} twice. Name each, as in --data test=data/test")
        if not ("://" in place or path_from(root, place).is_dir()):
            raise UsageError(f"--data: there is no folder {place!r}. Fix the path.")
        channels[name] = place if "://" in place else named(path_from(root, place), root)
    return channels
