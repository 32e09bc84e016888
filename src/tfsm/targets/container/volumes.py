"""The volumes in which a container's script finds its code and data.

A small folder gets an empty one, which the hook fills from a read-only mount. A large channel gets
an overlay, where Docker offers one: that costs nothing until a file is written.
"""

import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

import psutil

from tfsm.common.errors import TfsmError
from tfsm.docker import client
from tfsm.hook.protocol import diagnostics
from tfsm.hook.protocol.diagnostics import swallowed

# Up to these, a copy is quicker than to try an overlay.
SMALL_FILES, SMALL_BYTES = 1000, 64 * 2**20


def is_large(folder: Path) -> bool:
    sizes = list(itertools.islice(_sizes(folder), SMALL_FILES + 1))
    return len(sizes) > SMALL_FILES or sum(sizes) > SMALL_BYTES


def mounts_inside(folder: Path) -> list[Path]:
    """An overlay would not show them, and an older Docker would leave them writable."""
    real = folder.resolve()
    points = (Path(each.mountpoint) for each in psutil.disk_partitions(all=True))
    return [point.relative_to(real) for point in points if real in point.parents]


class Volumes:
    """Of one run. They have its label, and so go with its containers."""

    def __init__(self, run_name: str, image: str) -> None:
        self._label, self._image = f"--label={client.COMPOSE_LABEL}={run_name}", image
        self._names = (f"{run_name}-{number}" for number in itertools.count(1))
        self._plain: list[str] = []

    def empty(self) -> str:
        self._plain.append(self._create())
        return self._plain[-1]

    def overlay(self, folder: str) -> str:
        """Changes go to two more volumes, as the folder's own file system may not take them."""
        asked = ("volume", "inspect", "--format={{.Mountpoint}}", self.empty(), self._create())
        upper, work = _docker(*asked).splitlines()
        layers = {"lowerdir": os.path.realpath(folder), "upperdir": upper, "workdir": work}
        options = [name + "=" + re.sub(r"[\\:,]", r"\\\g<0>", p) for name, p in layers.items()]
        options += ["redirect_dir=on", "metacopy=on"]  # so that a rename copies nothing
        given = ("type=overlay", "device=overlay", f"o={','.join(options)}")
        return self._create(*(f"--opt={option}" for option in given))

    def shows(self, overlay: str, folder: str) -> bool:
        """Docker Desktop and a rootless Docker may refuse it, or mount it read-only."""
        with os.scandir(folder) as entries:
            name = next(entries).name
        test = '[ -w /overlay ] && { [ -e "/overlay/$0" ] || [ -L "/overlay/$0" ]; }'
        mount = f"--mount=source={overlay},target=/overlay,volume-nocopy"
        ok, text = client.capture(*self._as_root("bash", mount), "-c", test, name)
        if not ok:
            diagnostics.note(f"Docker offers no overlay for {folder}", ChildProcessError(text))
        return ok

    def open_to_the_images_user(self) -> None:
        user = _docker("image", "inspect", "--format={{.Config.User}}", self._image)
        if user.partition(":")[0] not in ("", "0", "root"):
            mounts = (f"--volume={name}:/{name}" for name in self._plain)
            command = self._as_root("chmod", *mounts)
            _docker(*command[1:], "777", *(f"/{name}" for name in self._plain))

    def _as_root(self, program: str, *mounts: str) -> list[str]:
        options = ["--rm", "--network=none", "--user=0", f"--entrypoint={program}", self._label]
        return ["docker", "run", *options, *mounts, self._image]

    def _create(self, *options: str) -> str:
        return _docker("volume", "create", self._label, *options, next(self._names))


def _docker(*words: str) -> str:
    ok, text = client.capture("docker", *words)
    if not ok:
        raise TfsmError(f"Docker could not make a volume for the run: {text}. Restart Docker.")
    return text


def _sizes(folder: Path) -> Iterator[int]:
    with swallowed("measure a channel", OSError), os.scandir(folder) as entries:
        for entry in entries:
            yield entry.stat(follow_symlinks=False).st_size
            if entry.is_dir(follow_symlinks=False):
                yield from _sizes(Path(entry))
