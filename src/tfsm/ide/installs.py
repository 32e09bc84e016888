"""Find the installed PyCharm, or IntelliJ IDEA with its Python plug-in."""

import json
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tfsm.hook.protocol.diagnostics import swallowed

# Only the paid products have the Debug Server, so they come first.
PRODUCT_RANKS = {"PY": 2, "IU": 1, "PC": 0, "IC": 0}


@dataclass(frozen=True)
class Install:
    name: str
    build: str
    home: Path
    rank: int

    def own_debugger(self) -> Path | None:
        patterns = ("debug-eggs/*.egg", "plugins/python*/debugger-eggs*/*.egg")
        eggs = (egg for pattern in patterns for egg in self.home.glob(pattern))
        return next((egg for egg in eggs if egg.name == "pydevd-pycharm.egg"), None)


def numbers(build: str) -> tuple[int, ...]:
    return tuple(int(part) for part in build.split("."))


def find() -> Install | None:
    """The IDE that started this process, or else the newest one."""
    on_path = os.environ.get("PYTHONPATH", "").split(os.pathsep) + sys.path
    for entry in on_path:
        home, marker, _ = entry.replace("\\", "/").partition("/plugins/python")
        if marker and (install := _read(Path(home))):
            return install
    found = filter(None, map(_read, _usual_homes()))
    return max(found, key=lambda install: (install.rank, numbers(install.build)), default=None)


def _usual_homes() -> Iterator[Path]:
    home = Path.home()
    if sys.platform == "darwin":
        caches = home / "Library/Caches"
        toolbox = home / "Library/Application Support/JetBrains/Toolbox/apps"
        places = [(folder / "Applications", "*.app/Contents") for folder in (Path("/"), home)]
        places.append((toolbox, "*/ch-*/*/*.app/Contents"))
    elif sys.platform == "win32":
        caches = Path(os.environ.get("LOCALAPPDATA", home / "AppData/Local"))
        programs = Path(os.environ.get("PROGRAMFILES", "C:/Program Files"))
        places = [(programs, "JetBrains/*"), (caches, "Programs/*")]
        places.append((caches, "JetBrains/Toolbox/apps/*/ch-*/*"))
    else:
        caches = Path(os.environ.get("XDG_CACHE_HOME") or home / ".cache")
        data = Path(os.environ.get("XDG_DATA_HOME") or home / ".local/share")
        places = [(data, "JetBrains/Toolbox/apps/*"), (data, "JetBrains/Toolbox/apps/*/ch-*/*")]
        places += [(Path("/"), p) for p in ("opt/*", "usr/share/[pi]*", "snap/*/current")]
        places.append((home, "[pPi]*"))
        for folder in (data, Path("/var/lib")):
            places.append((folder, "flatpak/app/com.jetbrains.*/current/active/files/extra"))
    for folder, pattern in places:
        yield from folder.glob(pattern)
    # An IDE that has run once records where it is.
    for record in caches.glob("JetBrains/*/.home"):
        yield Path(record.read_text(encoding="utf-8", errors="replace").strip())


def _read(home: Path) -> Install | None:
    for file in (home / "product-info.json", home / "Resources/product-info.json"):
        with swallowed(f"read {file}", OSError, ValueError):
            info = json.loads(file.read_bytes()) if os.path.isfile(file) else {}
            if (rank := PRODUCT_RANKS.get(info.get("productCode", ""))) is not None:
                build = info.get("buildNumber", "").rpartition("-")[2]
                numbers(build)
                return Install(info.get("name", "IDE"), build, home, rank)
    return None
