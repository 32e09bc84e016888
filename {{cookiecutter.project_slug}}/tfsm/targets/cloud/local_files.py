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
from tfsm.hook.protocol.console import say_once
from tfsm.hook.protocol.job import DATA, INSTALLER, LIBRARY, Job
from tfsm.ide import mappings
from tfsm.project import requirements
from tfsm.project.schema import Settings

Files = dict[str, Path]
NOT_UPLOADED = re.compile(r"(?i)\.(git|idea|tfsm|venv|env(rc|\..*)?|DS_Store)|__pycache__")


def of_folder(folder: Path, settings: Settings) -> Files:
    """It may be the project itself, with its results in it."""
    elsewhere = {settings.project / "output", settings.checkpoints, PACKAGE}

    def walk(parent: Path, above: frozenset[Path]) -> Iterator[Path]:
        above |= {parent.resolve()}
        for path in sorted(parent.iterdir()):
            if NOT_UPLOADED.fullmatch(path.name) or path in elsewhere:
                continue
            if os.path.isfile(path):
                yield path
            elif not os.path.isdir(path) or path.resolve() in above:
                say_once(f"{path} is not uploaded: it leads to no file, or in a circle.")
            elif not (path / "pyvenv.cfg").exists():
                yield from walk(path, above)

    return {_key(file, folder): file for file in walk(folder, frozenset())}


def _key(file: Path, folder: Path) -> str:
    name = file.relative_to(folder).as_posix()
    if re.search(r"[\0-\x1f\ud800-\udfff]", name):
        raise UsageError(f"{str(file)!a} has a name that S3 cannot keep. Rename it.")
    return name


def of_code(settings: Settings, scratch: Path) -> dict[str, Files]:
    source = of_folder(settings.source, settings)
    lines, home = requirements.of(settings), settings.requirements.parent
    for path in requirements.local_files(home, lines):
        inner = of_folder(home / path, settings) if (home / path).is_dir() else {"": home / path}
        source = {(path / name).as_posix(): file for name, file in inner.items()} | source
    source.pop(requirements.FILE, None)
    if lines:
        source[requirements.FILE] = _written(scratch / requirements.FILE, "\n".join([*lines, ""]))
    libraries = {
        mount.removeprefix(f"{DATA}/"): of_folder(library, settings)
        for library, mount in mappings.libraries(settings)
        if mount.startswith(LIBRARY)  # or else it is a part of the source
    }
    return {"code": source} | {name: files for name, files in libraries.items() if files}


def of_tool(settings: Settings, scratch: Path) -> dict[str, Files]:
    """The hook goes along, without a debugger: it gives the script the same contract."""
    hook = {f"hook/{name}": file for name, file in of_folder(PACKAGE / "hook", settings).items()}
    installer = importlib.util.find_spec("sagemaker.core.utils.install_requirements")
    assert installer and installer.origin  # in every release of the SDK that projects accept
    return {
        "tfsm": hook | {"__init__.py": PACKAGE / "__init__.py", "job.json": scratch / "job.json"},
        "sm_drivers": {INSTALLER.removeprefix(f"{DATA}/sm_drivers/"): Path(installer.origin)},
    }


def write_job(job: Job, scratch: Path) -> None:
    _written(scratch / "job.json", json.dumps(dataclasses.asdict(job)))


def _written(file: Path, text: str) -> Path:
    file.write_bytes(text.encode())
    return file
