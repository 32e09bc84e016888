"""Unpack tar files."""

import os
import shutil
import sys
import zlib
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

if sys.version_info >= (3, 11, 4):
    import tarfile
else:  # the data filter is missing from early releases of 3.10 and 3.11
    from backports import tarfile  # type: ignore[no-redef]

DAMAGED = (tarfile.TarError, EOFError, KeyError, zlib.error)  # KeyError: a hard link to nothing


def pick_from_tar(archive: Path, target: Path, patterns: Sequence[str]) -> None:
    """The plain files with such names, from any of its folders."""
    with tarfile.open(archive) as source:
        for member in source:
            name = Path(member.name).name
            is_wanted = member.isfile() and any(fnmatchcase(name, each) for each in patterns)
            if is_wanted and (stream := source.extractfile(member)):
                with stream, (target / name).open("wb") as file:
                    shutil.copyfileobj(stream, file)
                os.utime(target / name, (member.mtime, member.mtime))


def unpack_tar(archive: Path, target: Path, skip_levels: int = 0) -> list[str]:
    """Write only inside `target`. Give the names that were left out, such as a link out of it."""
    refused = []

    def shortened(name: str) -> str:
        return "/".join(name.split("/")[skip_levels:])

    def allowed(member: tarfile.TarInfo, folder: str) -> tarfile.TarInfo | None:
        link = shortened(member.linkname) if member.islnk() else member.linkname
        try:
            return tarfile.data_filter(
                member.replace(name=shortened(member.name), linkname=link), folder
            )
        except tarfile.FilterError:
            refused.append(member.name)
            return None

    with tarfile.open(archive) as source:
        source.extractall(target, filter=allowed)
    return refused
