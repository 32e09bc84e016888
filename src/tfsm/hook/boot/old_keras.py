"""Scripts for Keras 2: run one on tf-keras, and name that setting when Keras 3 fails one."""

from __future__ import annotations

import importlib
import importlib.util
import os
import re
import sys
import traceback
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from ..protocol import keras2
from ..protocol.console import say, say_once
from ..protocol.job import Job

FIX = "Set keras2 = true in tfsm.toml to run it on Keras 2"
WHAT_KERAS_3_DROPPED = re.compile(
    r"Keras 3|Invalid filepath extension for saving|must end in `\.(weights\.h5|keras)`"
    r"|File format not supported: filepath|A KerasTensor cannot be used as input to a TensorFlow"
    r"|Argument\(s\) not recognized: \{'lr'|No module named '(tensorflow\.)?keras\.(engine|legacy"
    r"|utils\.\w+|layers\.experimental|wrappers\.scikit_learn|preprocessing\.text)"
    r"|module 'keras\.[\w.]*(backend|layers|optimizers)' has no attribute "
    r"'(experimental|mean|sum|square|sqrt|abs|clip|log|exp|get_value|set_value|get_session)'"
)
# A model that is saved to SageMaker's folder, in a call that names no file.
SAVES_A_FOLDER = re.compile(
    r"""(?i)^[^#]*model\.save\((?!.*(\.(keras|h5|hdf5)|name|file))(.*model_dir\W*\d*\W*\))\s*$"""
)


class _Alias:
    """TensorFlow's own switch covers `tf.keras` alone. This covers `import keras`."""

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if name.partition(".")[0] != "keras":
            return None
        # TensorFlow reads `origin` before tf-keras can be imported.
        real = importlib.util.find_spec(f"tf_{name}") if "." in name else PathFinder.find_spec(name)
        return ModuleSpec(name, self, origin=real and real.origin)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(f"tf_{module.__name__}")


def use(job: Job) -> None:
    if job.command == "submit" and keras2.install():
        say("Could not install tf-keras, which keras2 = true needs. Add it to the image.")
    if PathFinder.find_spec("tf_keras"):
        sys.meta_path.insert(0, _Alias())


def warn_ahead(script: str) -> None:
    """Otherwise it shows only after the training."""
    if not _is_keras_3():
        return
    with open(script, encoding="utf-8", errors="replace") as file:
        for number, line in enumerate(file, 1):
            if ".save(" in line and SAVES_A_FOLDER.search(line):
                say_once(
                    f"Line {number} of the script saves a model to a folder, which Keras 3 "
                    f"refuses. {FIX}, or call model.export() there."
                )


def hint(error: BaseException) -> str:
    if not _is_keras_3():
        return ""
    if "PerReplica" in str(error) and _is_from_fit(error):
        return (
            f"Keras 3's fit() cannot run under MultiWorkerMirroredStrategy. {FIX}, or train with "
            "a custom loop, as docs/examples/multi_worker.py in tf-sm-debug does."
        )
    if WHAT_KERAS_3_DROPPED.search(str(error)):
        return f"This script seems to be written for Keras 2, and this is Keras 3. {FIX}."
    return ""


def _is_keras_3() -> bool:
    return str(getattr(sys.modules.get("keras"), "__version__", "")).startswith("3.")


def _is_from_fit(error: BaseException) -> bool:
    """The user's own loop can mistake a PerReplica value too."""
    frames = traceback.extract_tb(error.__traceback__)
    return "TF_CONFIG" in os.environ and any(".fit(" in (each.line or "") for each in frames)
