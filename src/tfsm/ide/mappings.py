"""Which container folder is which local one, and how the IDE spells a local path."""

import os
import sys
from pathlib import Path, PurePath

from tfsm.hook.protocol.job import CODE, LIBRARY, Paths
from tfsm.project.schema import Settings

PROJECT_DIR = "$PROJECT_DIR$"


def wanted_mappings(settings: Settings) -> dict[str, Path]:
    """Container folder to local folder."""
    mounted = {remote: path for path, remote in libraries(settings) if remote.startswith(LIBRARY)}
    return {CODE: settings.source, **mounted}


def in_tracebacks(settings: Settings) -> dict[bytes, bytes]:
    """What to replace in a container's output, so that its tracebacks can be clicked."""
    return {
        f'File "{remote}/'.encode(): os.fsencode(f'File "{local}{os.sep}')
        for remote, local in wanted_mappings(settings).items()
    }


def libraries(settings: Settings) -> list[tuple[Path, str]]:
    """Each with its folder in the container. A file with two paths there would miss its stops."""
    source = settings.source

    def remote(number: int, path: Path) -> str:
        if path.is_relative_to(source) and path.resolve().is_relative_to(source.resolve()):
            return "/".join([CODE, *path.relative_to(source).parts])
        return f"{LIBRARY}{number}"

    return [(path, remote(number, path)) for number, path in enumerate(settings.libraries, 1)]


def paths(settings: Settings) -> Paths:
    """For an IDE that maps none itself."""
    project, opened = settings.project, as_opened(settings.project)
    pairs = []
    for remote, local in wanted_mappings(settings).items():
        through = local_path(collapse(local, project), opened)
        is_same = through.exists() and through.samefile(local)
        pairs += [(remote, path.as_posix()) for path in (through if is_same else local, local)]
    return Paths(to_container=[(local, remote) for remote, local in pairs], to_ide=pairs)


def as_opened(project: Path) -> Path:
    """The IDE starts tfsm/__main__.py by its own spelling, which may lead through a link."""
    folder = Path(sys.argv[0]).absolute().parent.parent
    return folder if folder.exists() and folder.samefile(project) else project


def local_path(text: str, project: Path) -> Path:
    """What the IDE makes of a mapping's local root. It follows no link."""
    return Path(os.path.normpath(expand(text, project, Path.home())))


def expand(text: str, project: PurePath, home: PurePath) -> PurePath:
    text = text.replace(PROJECT_DIR, project.as_posix()).replace("$USER_HOME$", home.as_posix())
    return project / text


def collapse(path: PurePath, project: PurePath) -> str:
    """Spell a path from the project folder, so that it holds in a colleague's clone."""
    for levels, base in enumerate((project, *project.parents)):
        if path.is_relative_to(base) and base != base.parent:
            return "/".join([PROJECT_DIR, *[".."] * levels, *path.relative_to(base).parts])
    return path.as_posix()
