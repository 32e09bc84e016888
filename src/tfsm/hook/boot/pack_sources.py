"""Run by `docker exec`: writes the Python files of the named packages to its output, as a tar."""

import os
import site
import socket
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path

ADDRESS = "\0tfsm-sources"  # the container stays up while this script is connected there


def main() -> None:
    import tarfile  # not for the supervisor, which imports this file at each start

    os.nice(19)
    with tarfile.open(fileobj=sys.stdout.buffer, mode="w|", dereference=True) as archive:
        sys.stdout = sys.stderr  # a .pth file may print
        site.main()
        for spec in map(PathFinder.find_spec, sys.argv[1:]):
            if spec and spec.origin and spec.submodule_search_locations:
                package = Path(spec.origin).parent
                for file in _sources(package):
                    archive.add(file, f"{spec.name}/{file.relative_to(package)}")


def _sources(package: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(package):
        folders[:] = set(folders) - {"__pycache__", "include"}  # thousands of C++ headers
        yield from (Path(parent, name) for name in names if name.endswith((".py", ".pyi")))


if __name__ == "__main__":
    supervisor = socket.socket(socket.AF_UNIX)
    supervisor.connect(ADDRESS)
    supervisor.detach()  # so that it closes only when this process has ended
    main()
