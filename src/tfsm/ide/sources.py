"""Give the editor the image's own sources of TensorFlow and Keras, copied once for each image."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tfsm.common import cache, deadlines, not_pydevd
from tfsm.docker import client
from tfsm.hook.protocol import diagnostics, timeouts
from tfsm.hook.protocol.diagnostics import swallowed
from tfsm.hook.protocol.job import SOURCE_PACKAGES
from tfsm.project import environments
from tfsm.project.environments import SOURCES_FILE

LATEST_START_SECONDS = 30
# Editors read what is on sys.path. Python must find nothing there, as the binaries are left out.
FINDS_NOTHING = (
    "import sys, types; "
    "sys.path_importer_cache[{!a}] = types.SimpleNamespace(find_spec=lambda *_, **__: None)"
)


class Copy:
    """It is made from a run's container, once the click is over. With no image it does nothing."""

    def __init__(self, project: Path, image_id: str, pack: list[str]) -> None:
        entry = cache.folder() / "sources" / _name(image_id)
        places = map(str, (project, entry, diagnostics.location()))
        self.folder = entry.as_posix() if image_id else ""
        self.is_due = bool(image_id) and not entry.is_dir()
        self._command = not_pydevd.command(__name__, *places, *pack, *SOURCE_PACKAGES)
        self._child: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        if image_id and not self.is_due:
            show_in_editor(project, entry)

    def start(self) -> None:
        """At the first stop. Any sooner, it would compete with the import of TensorFlow."""
        with self._lock:
            if self.is_due:
                self.is_due, null = False, subprocess.DEVNULL
                self._child = subprocess.Popen(self._command, stdin=null, stdout=null, stderr=null)

    @contextmanager
    def beside_the_run(self) -> Iterator[None]:
        """If no stop comes, it starts after a while, or at the run's end."""
        with deadlines.deadline(LATEST_START_SECONDS, self.start):
            yield
        self.start()
        if self._child:
            with swallowed("wait for the copy of the sources", subprocess.TimeoutExpired):
                self._child.wait(timeouts.seconds("docker"))

    def abandon(self) -> None:
        """The next run tries again."""
        with self._lock:
            self.is_due = False
        if self._child:
            self._child.kill()
            self._child.wait()


def show_in_editor(project: Path, entry: Path) -> None:
    folder = str(entry)
    # Python reads this file in the locale's encoding, and would not start if it could not.
    adding = folder if folder.isascii() else f"import sys; sys.path.append({folder!a})"
    text = f"{FINDS_NOTHING.format(folder)}\n{adding}\n".encode()
    # A team's .venv is left alone. The one that came with the project has this file already.
    theirs = environments.Environment(project, ".venv", []).site_folders()
    generated = [folder for folder in theirs if (folder / SOURCES_FILE).exists()]
    for packages in (*environments.of(project).site_folders(), *generated):
        file = packages / SOURCES_FILE
        with swallowed("show the sources to the editor", OSError):
            if not file.exists() or file.read_bytes() != text:  # the IDE indexes after each write
                file.with_suffix(".partial").write_bytes(text)
                file.with_suffix(".partial").replace(file)


def _name(image_id: str) -> str:
    return image_id.rpartition(":")[2][:12]


def _fill(target: Path, pack: list[str]) -> None:
    from tfsm.common import archives

    with tempfile.TemporaryDirectory(dir=target) as scratch:
        archive = Path(scratch, "sources.tar")
        with archive.open("wb") as stream:
            subprocess.run(pack, stdout=stream, check=True)
        archives.unpack_tar(archive, target)


def _forget_removed_images(entry: Path) -> None:
    is_listed, listing = client.capture("docker", "images", "--all", "--quiet", "--no-trunc")
    kept = {entry.name, *map(_name, listing.split())}
    for folder in entry.parent.glob("[0-9a-f]*") if is_listed else ():
        if folder.name not in kept:
            shutil.rmtree(folder)


def _copy(project: Path, entry: Path, pack: list[str]) -> None:
    if sys.platform != "win32":
        os.nice(19)
    show_in_editor(project, cache.once(entry, lambda target: _fill(target, pack)))
    _forget_removed_images(entry)


if __name__ == "__main__":
    diagnostics.write_to(sys.argv[3])
    with swallowed("copy the image's sources for the editor", Exception):  # it has no console
        _copy(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[4:])
