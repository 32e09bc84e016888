"""A spare container's part of `keep_warm`: import TensorFlow early, and hide that it was.

The script must find the process as a cold one would be. Where it could tell the difference,
the process ends with a verdict, and the launcher starts again cold.
"""

from __future__ import annotations

import copy
import gc
import importlib
import json
import os
import re
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any, NoReturn

from ..debugger import attach
from ..protocol import diagnostics
from ..protocol.console import say
from ..protocol.job import VERDICT, Job

LIBRARIES = ("tensorflow", "keras", "tf_keras")
READ_AT_IMPORT = re.compile(
    r"(TF|TF2|KERAS|CUDA|NVIDIA|XLA|OMP|KMP|MKL|OPENBLAS|ONEDNN|DNNL|AUTOGRAPH|PROTOCOL_BUFFERS)_"
    r"|LD_LIBRARY_PATH$"
)


class Spare:
    """`lesson` is the last verdict: the variables that the script sets, or not to import."""

    def __init__(self, lesson: dict[str, Any]) -> None:
        self._lesson = lesson
        self._hidden: dict[str, ModuleType] = {}
        self._imported: set[str] = set()

    def prepare(self) -> None:
        attach.prepare()
        # Keras reads its settings at import, and a folder of the user's is not yet copied.
        has_home = "KERAS_HOME" in {**os.environ, **self._lesson.get("variables", {})}
        if self._lesson.get("shadowed") or has_home:
            return
        self._original, path, known = dict(os.environ), list(sys.path), set(sys.modules)
        _update_environment(self._lesson.get("variables", {}))
        self._assumed, before = _relevant(), dict(os.environ)
        gc.disable()
        try:
            importlib.import_module("tensorflow")
            importlib.import_module(".tf_features", __package__)
        except Exception as error:  # the script will meet it too, if it imports TensorFlow
            diagnostics.note("Could not import TensorFlow in the spare container", error)
            for name in set(sys.modules) - known:
                if name.partition(".")[0] in LIBRARIES:
                    del sys.modules[name]
        gc.freeze()
        gc.enable()
        self._set_by_import = _changes(before, dict(os.environ))
        _update_environment(_changes(dict(os.environ), self._original))
        sys.path[:] = path
        self._imported = {name for name in set(sys.modules) - known if "." not in name}
        for name in [name for name in sys.modules if name.partition(".")[0] in LIBRARIES]:
            self._hidden[name] = sys.modules.pop(name)
        sys.meta_path.insert(0, self)

    def accept(self, job: Job) -> None:
        self._job = job
        folders = [os.path.dirname(os.path.join(job.source, job.script)), *job.folders]
        for name in self._imported:
            spec = PathFinder.find_spec(name, folders)
            if (spec and spec.origin) or any(name == library for library, _ in job.libraries):
                self._start_cold(f"Your module {name} has a library's name", {"shadowed": True})

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if name not in LIBRARIES or name not in self._hidden:
            return None
        spec: Any = copy.copy(self._hidden[name].__spec__)
        spec.loader = _Reveal(self)
        return spec  # type: ignore[no-any-return]

    def reveal(self) -> None:
        if changed := _changes(self._assumed, _relevant()):
            variables = _changes(_relevant(self._original), _relevant())
            reason = f"The script changed {min(changed)} before importing TensorFlow"
            self._start_cold(reason, {"variables": variables})
        _update_environment(self._set_by_import)
        sys.modules.update(self._hidden)
        self._hidden.clear()

    def _start_cold(self, reason: str, lesson: dict[str, Any]) -> NoReturn:
        say(f"{reason}, so this run starts again cold. The next spare will allow for it.")
        with open(os.path.join(self._job.output_dir, VERDICT), "w", encoding="utf-8") as file:
            json.dump(lesson, file)
        os._exit(0)


class _Reveal:
    """A loader. Python gives the importer whatever it leaves in sys.modules."""

    def __init__(self, spare: Spare) -> None:
        self._spare = spare

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        self._spare.reveal()


def _relevant(environment: dict[str, str] | None = None) -> dict[str, str]:
    return {k: v for k, v in (environment or os.environ).items() if READ_AT_IMPORT.match(k)}


def _changes(old: dict[str, str], new: dict[str, str]) -> dict[str, str | None]:
    return {name: new.get(name) for name in {*old, *new} if old.get(name) != new.get(name)}


def _update_environment(changes: dict[str, str | None]) -> None:
    for name, value in changes.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
