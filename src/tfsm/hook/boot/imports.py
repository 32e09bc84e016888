"""Import hooks: act once the script has imported a library, and find the user's libraries."""

from __future__ import annotations

import gc
import importlib.machinery
import importlib.util
import os
import pkgutil
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ..adapters import patches, pausing
from ..model import user_code
from ..protocol import diagnostics, tensorflows
from ..protocol.job import CODE, SRC, Job
from .contract import SDK2_CODE

AT_START = "tfsm __main__ os site abc io codecs encodings stat posixpath ntpath genericpath".split()  # noqa: SIM905


class Watcher:
    """The script imports TensorFlow itself, so the variables that it sets first still count."""

    def __init__(self, actions: dict[str, Callable[[], None]]) -> None:
        self._actions = actions
        self._finding: set[str] = set()
        self._depth = 0
        sys.meta_path.insert(0, self)
        self._act()

    def _act(self) -> None:
        for name in [name for name in self._actions if name in sys.modules]:
            self._actions.pop(name, lambda: None)()

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if name not in self._actions or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding.remove(name)
        if spec and spec.loader:
            loader: Any = spec.loader
            execute = loader.exec_module
            loader.exec_module = patches.unseen(self._load, execute)
        return spec

    def _load(self, execute: Callable[[ModuleType], None], module: ModuleType) -> None:
        # Tracing doubles the time of these imports, and garbage collection adds a fifth.
        collecting = gc.isenabled()
        gc.disable()
        self._depth += 1
        try:
            with pausing.untraced_if_idle():
                execute(module)
                if self._depth == 1:
                    self._act()
        finally:
            self._depth -= 1
            if collecting:
                gc.freeze()
                gc.enable()


def broken_tensorflow(error: BaseException) -> str:
    """The versions and the fix, if the error arose in the import of TensorFlow."""
    is_inside = False
    for frame, _ in traceback.walk_tb(error.__traceback__):
        is_inside |= frame.f_globals.get("__name__") == "tensorflow"
        is_inside &= not user_code.is_users(frame.f_code.co_filename)  # it hides a library's module
    return tensorflows.why_broken(error) if is_inside else ""


class Libraries:
    """Make each library folder importable by its own name, as SDK 2's `dependencies` were."""

    def __init__(self, folders: dict[str, str]) -> None:
        self._folders = folders

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if name not in self._folders:
            return None
        locations = [self._folders[name]]
        if os.path.isfile(init := os.path.join(locations[0], "__init__.py")):
            return importlib.util.spec_from_file_location(
                name, init, submodule_search_locations=locations
            )
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = locations
        return spec


def set_paths(job: Job, script: str) -> None:
    folders = dict(job.libraries)
    packages = {n: f for n, f in folders.items() if os.path.isfile(os.path.join(f, "__init__.py"))}
    plain = [folder for name, folder in job.libraries if name not in packages]
    root = os.path.normpath(os.path.join(script, "..", *[".."] * job.module.count(".")))
    if len(root) < len(job.source):  # the source folder is itself the package
        root = packages[job.module.partition(".")[0]] = job.source
    own = list(dict.fromkeys([root, job.source, *plain]))
    later = [folder for folder in _as_if_installed(job.source, script) if folder not in own]
    sys.path[:] = own + sys.path + later
    _forget_shadowed(own)
    inherited = [*own, os.environ.get("PYTHONPATH"), *later]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, inherited))
    sys.meta_path.insert(0, Libraries(packages))
    sys.meta_path.append(Libraries(folders))
    if job.source == CODE:
        _add_sdk2_folder()


@contextmanager
def of_our_own() -> Iterator[None]:
    """For our imports while the script runs: its own statistics.py is not the library's."""
    path = list(sys.path)
    own = [entry for entry in path if user_code.is_users(os.path.join(entry, "file"))]
    hidden = {name: sys.modules.pop(name) for name in _among_modules(_names_in(own))}
    sys.path[:] = [entry for entry in path if entry not in own]
    try:
        yield
    finally:
        sys.path[:] = path
        _forget_shadowed([entry for entry in own if entry in path[: _first_library(path)]])
        sys.modules.update(hidden)


def _first_library(path: list[str]) -> int:
    return path.index(folder) if (folder := os.path.dirname(os.__file__)) in path else len(path)


def _forget_shadowed(folders: list[str]) -> None:
    """The script gets its own module, as it would if we had not imported one of that name."""
    for name in _among_modules(_names_in(folders)):
        del sys.modules[name]


def _names_in(folders: list[str]) -> set[str]:
    """Not those that Python has imported before any script, or that are ours."""
    names = {module.name for module in pkgutil.iter_modules(folders)}
    return names - {*sys.builtin_module_names, *AT_START}


def _among_modules(names: set[str]) -> list[str]:
    return [name for name in list(sys.modules) if name.partition(".")[0] in names]


def _as_if_installed(source: str, script: str) -> list[str]:
    """What `pip install -e .` gives the team: the package around the script, and src/."""
    root = os.path.dirname(script)
    while len(root) > len(source) and os.path.isfile(os.path.join(root, "__init__.py")):
        root = os.path.dirname(root)
    folders = dict.fromkeys([root, os.path.join(source, SRC)])
    return [f for f in folders if os.path.isdir(f) and f != os.path.dirname(script)]


def _add_sdk2_folder() -> None:
    try:
        if os.path.lexists(SDK2_CODE):
            if os.listdir(SDK2_CODE):  # the image has its own code
                return
            os.rmdir(SDK2_CODE)  # AWS's has it empty
        os.symlink(CODE, SDK2_CODE)
    except OSError as error:
        diagnostics.note(f"Could not link {SDK2_CODE} to the source folder", error)
        return

    def by_real_path(entry: str) -> Any:
        """Modules found through the link must have the path that the IDE maps."""
        if not f"{entry}/".startswith(f"{SDK2_CODE}/"):
            raise ImportError
        return pkgutil.get_importer(os.path.realpath(entry))

    sys.path_hooks.insert(0, by_real_path)
