"""The files on this machine that a job gets, by their names in each channel."""

import dataclasses
import importlib.util
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from tfsm.common import PACKAGE
from tfsm.common.errors import UsageError
from tfsm.hook.protocol import secrets
from tfsm.hook.protocol.console import say_once
from tfsm.hook.protocol.job import DATA, INSTALLER, LIBRARY, Job
from tfsm.ide import mappings
from tfsm.project import credential_files, job_files, package_files, requirements
from tfsm.project.schema import Settings
from tfsm.targets.cloud.secret_places import Place

Files = dict[str, Path]


def of_folder(folder: Path, settings: Settings) -> Files:
    """For data, which git often ignores. It may be the project itself, with its results in it."""
    elsewhere = {settings.project / "output", settings.project / "tfsm", settings.checkpoints}

    def walk(parent: Path, above: frozenset[Path]) -> Iterator[Path]:
        above |= {parent.resolve()}
        for path in sorted(parent.iterdir()):
            if job_files.OF_TOOLS.fullmatch(path.name) or path in elsewhere:
                continue
            if credential_files.has_such_a_name(path):
                say_once(f"{path} is not uploaded: a file of that name holds credentials.")
            elif os.path.isfile(path):
                yield path
            elif not os.path.isdir(path) or path.resolve() in above:
                say_once(f"{path} is not uploaded: it leads to no file, or in a circle.")
            elif not job_files.is_a_tools(path):
                yield from walk(path, above)

    return _checked({f.relative_to(folder).as_posix(): f for f in walk(folder, frozenset())})


def _checked(files: Files) -> Files:
    for name, file in files.items():
        if re.search(r"[\0-\x1f\ud800-\udfff]", name):
            raise UsageError(f"{str(file)!a} has a name that S3 cannot keep. Rename it.")
    return files


def of_code(settings: Settings, scratch: Path) -> dict[str, Files]:
    lines = requirements.of(settings)
    source = package_files.of(settings, lines) | job_files.of(settings.source, settings).files
    source.pop(requirements.FILE, None)
    channels = {"code": source} | {
        mount.removeprefix(f"{DATA}/"): files
        for library, mount in mappings.libraries(settings)
        # Any other is a part of the source.
        if mount.startswith(LIBRARY) and (files := job_files.of(library, settings).files)
    }
    for files in channels.values():
        for file in package_files.lists_among(_checked(files), settings).values():
            package_files.refuse_password(requirements.text_of(file), file)
    if lines:
        package_files.refuse_password(text := "\n".join([*lines, ""]), settings.requirements)
        source[requirements.FILE] = _written(scratch / requirements.FILE, text)
    return channels


def of_tool(settings: Settings, scratch: Path) -> dict[str, Files]:
    """The hook goes along, without a debugger: it gives the script the same contract."""
    hook = {f"hook/{name}": file for name, file in of_folder(PACKAGE / "hook", settings).items()}
    installer = importlib.util.find_spec("sagemaker.core.utils.install_requirements")
    assert installer and installer.origin  # in every release of the SDK that projects accept
    written = {
        name: scratch / name for name in ("job.json", *[secrets.FILE] * bool(settings.secrets))
    }
    return {
        "tfsm": hook | {"__init__.py": PACKAGE / "__init__.py"} | written,
        "sm_drivers": {INSTALLER.removeprefix(f"{DATA}/sm_drivers/"): Path(installer.origin)},
    }


def write_job(job: Job, places: dict[str, Place], scratch: Path) -> None:
    _written(scratch / "job.json", json.dumps(dataclasses.asdict(job)))
    _written(scratch / secrets.FILE, json.dumps({n: vars(place) for n, place in places.items()}))


def _written(file: Path, text: str) -> Path:
    file.write_bytes(text.encode())
    return file
