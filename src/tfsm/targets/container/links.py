"""Make a symbolic link that leaves a mounted folder lead to the same files in the container.

What it leads to is mounted read-only, at the place that the link's own text names there.
"""

import os
import posixpath
import re
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from tfsm.hook.protocol.console import say_once
from tfsm.hook.protocol.diagnostics import swallowed
from tfsm.project import tree

MOST_MOUNTS = 64  # DVC and git-annex make a link for each file, and then their store is mounted
SEARCH_SECONDS = 1
NAMED = 10
# A mount there would hide what the container needs.
THE_IMAGES_OWN = re.compile(
    r"/(|home|opt|root|run|tmp|var|(bin|dev|etc|lib|lib64|proc|sbin|sys|usr)(/.*)?)"
    r"|/opt/ml(/input(/data)?|/(code|model|output|checkpoints|input/config)(/.*)?)?"
    r"|/opt/ml/input/data/(sm_drivers|tfsm(_.*)?)(/.*)?"
)
FIX = "Name the folder under `libraries`, or under [channels] for data, in tfsm.toml."


@dataclass(frozen=True)
class Mount:
    remote: PurePosixPath
    local: Path

    def widened(self) -> "Mount":
        wider = Mount(self.remote.parent, self.local.parent)
        is_alike = self.remote.name == self.local.name
        return wider if is_alike and not THE_IMAGES_OWN.fullmatch(str(wider.remote)) else self


def mounts_for(folders: dict[str, Path]) -> tuple[dict[str, str], set[str]]:
    """Both are from a place in the container to one on this machine. Also give who needs them."""
    given = [Mount(PurePosixPath(remote), local) for remote, local in folders.items()]
    added: list[Mount] = []
    broken: list[str] = []
    needy: set[str] = set()
    waiting, deadline = given, time.monotonic() + SEARCH_SECONDS
    while waiting:
        wanted: dict[Mount, None] = {}
        for link, remote in _links(waiting, deadline):
            text = os.readlink(link).replace(os.sep, "/")
            place = posixpath.normpath(posixpath.join(remote.parent, text))
            local = Path(os.path.normpath(link.parent.resolve() / text))
            mount = Mount(PurePosixPath(place), local)
            if not os.path.exists(link):
                broken.append(f"The link {link} leads to {text}, which does not exist.")
            elif _is_there(mount, given + added):
                continue
            elif _fits(mount, given + added):
                wanted[mount] = None
                needy.update(place for place in folders if remote.is_relative_to(place))
            else:
                broken.append(f"The link {link} cannot lead to {text} in the container. {FIX}")
        waiting = _outermost(list(wanted))
        while len(waiting) > MOST_MOUNTS:
            wider = [m.widened() if _fits(m.widened(), given + added) else m for m in waiting]
            if wider == waiting:
                break
            waiting = _outermost(wider)
        added += waiting
    more = [f"And so for {len(broken) - NAMED} more links."] * (len(broken) > NAMED)
    for line in broken[:NAMED] + more:
        say_once(line)
    return {str(mount.remote): str(mount.local.resolve()) for mount in added}, needy


def _links(mounts: list[Mount], deadline: float) -> Iterator[tuple[Path, PurePosixPath]]:
    """Those near the top first, as there may be millions of files."""
    folders = deque(mount for mount in mounts if mount.local.is_dir())
    while folders and time.monotonic() < deadline:
        folder = folders.popleft()
        with swallowed("look for links", OSError), os.scandir(folder.local) as entries:
            for entry in entries:
                if entry.is_symlink():
                    if not entry.name.startswith(".#"):  # Emacs's locks lead nowhere
                        yield Path(entry), folder.remote / entry.name
                elif entry.is_dir() and not tree.is_foreign(Path(entry)):
                    folders.append(Mount(folder.remote / entry.name, Path(entry)))
    if folders:
        say_once(
            f"There are too many files to look for links in them all, as in {folders[0].local}. "
            f"A link there that leaves its folder leads nowhere in the container. {FIX}"
        )


def _is_there(mount: Mount, mounted: list[Mount]) -> bool:
    seen = (
        other.local / mount.remote.relative_to(other.remote)
        for other in mounted
        if mount.remote.is_relative_to(other.remote)
    )
    return any(os.path.exists(path) and path.samefile(mount.local) for path in seen)


def _fits(mount: Mount, mounted: list[Mount]) -> bool:
    remote = mount.remote
    return (
        (mount.local.is_dir() or mount.local.is_file())
        and not (THE_IMAGES_OWN.fullmatch(str(remote)) or ":" in str(remote))
        and not any(remote.is_relative_to(other.remote) for other in mounted)
        and not any(o.remote.is_relative_to(remote) and not _is_there(o, [mount]) for o in mounted)
    )


def _outermost(mounts: list[Mount]) -> list[Mount]:
    places = {mount.remote: mount for mount in mounts}
    return [m for _, m in sorted(places.items()) if places.keys().isdisjoint(m.remote.parents)]
