"""Every use of the SageMaker SDK's private names and inner workings."""

import copy
import gc
import importlib
import os
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tfsm.hook.protocol import diagnostics

UNUSED_LIBRARIES = ("numpy", "pandas", "scipy", "scipy.sparse")


class _Unused(types.ModuleType):
    def __getattr__(self, name: str) -> type:
        if name.startswith("__"):
            raise AttributeError(name)
        return type(name, (), {})


def import_quickly() -> None:
    """Skip what local mode never uses: two thirds of the import time. For a process of its own."""
    import pydantic

    gc.disable()
    pydantic.BaseModel.model_config["defer_build"] = True
    sys.modules.update({name: _Unused(name) for name in UNUSED_LIBRARIES})
    try:
        importlib.import_module("sagemaker.train.model_trainer")
    except Exception as error:  # this release does use them
        diagnostics.note("Could not import the SDK the quick way", error)
        for name in list(sys.modules):
            if name in UNUSED_LIBRARIES or name.startswith("sagemaker"):
                del sys.modules[name]


def edit_compose(command: list[str], edit: Callable[[dict[str, Any]], Any]) -> None:
    """Run Compose as `command`, on the file that `edit` makes of the SDK's."""
    import yaml

    try:
        local = importlib.import_module("sagemaker.train.local.local_container")._LocalContainer
        generate = local._generate_compose_file
    except (ImportError, AttributeError) as error:
        raise RuntimeError(
            "this SageMaker SDK hides its Compose file. Run `tfsm update`"
        ) from error

    def generate_and_edit(self: Any, *arguments: Any) -> Any:
        content = generate(self, *arguments)
        file = Path(self.container_root, "docker-compose.yaml")
        file.write_text(yaml.safe_dump(edit(copy.deepcopy(content)), allow_unicode=True), "utf-8")
        return content

    local._generate_compose_file = generate_and_edit
    # Its own search rejects some current versions.
    local._get_compose_cmd_prefix = lambda _: list(command)
    # Artifacts go straight to the output folder, so there are none to copy and compress.
    local.retrieve_artifacts = lambda *_: ""


def train(trainer: Any) -> None:
    """The outermost wrapper only builds AWS clients for telemetry, which is off."""
    method = type(trainer).train
    if os.path.basename(method.__code__.co_filename) == "telemetry_logging.py":
        method = method.__wrapped__
    method(trainer)
