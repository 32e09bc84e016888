"""Find each estimator or ModelTrainer in a repository, and give its arguments SDK 2's names."""

import ast
import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tfsm.hook.protocol.console import say
from tfsm.hook.protocol.diagnostics import swallowed
from tfsm.scaffold.constants import Call, Reader, Unknown

KINDS = ("TensorFlow", "Estimator", "ModelTrainer")
POSITIONAL = {
    "TensorFlow": ("py_version", "framework_version", "model_dir", "image_uri", "distribution"),
    "Estimator": ("image_uri", "role", "instance_count", "instance_type"),
}
# SDK 3 groups them in objects, and SDK 1 had some under other names.
GROUPS = (
    "source_code",
    "compute",
    "networking",
    "stopping_condition",
    "output_data_config",
    "checkpoint_config",
)
NAMES = {
    "entry_script": "entry_point",
    "training_image": "image_uri",
    "image_name": "image_uri",
    "distributed": "distribution",
    "distributions": "distribution",
    "input_data_config": "inputs",
    "training_input_mode": "input_mode",
    "volume_size_in_gb": "volume_size",
    "volume_kms_key_id": "volume_kms_key",
    "enable_managed_spot_training": "use_spot_instances",
    "max_runtime_in_seconds": "max_run",
    "max_wait_time_in_seconds": "max_wait",
    "s3_output_path": "output_path",
    "kms_key_id": "output_kms_key",
    "s3_uri": "checkpoint_s3_uri",
    "local_path": "checkpoint_local_path",
    "enable_inter_container_traffic_encryption": "encrypt_inter_container_traffic",
}
CELL = 100_000  # a notebook's cell n has the lines from n * CELL


@dataclass
class Launcher:
    file: Path
    node: ast.AST
    kind: str
    arguments: dict[Any, Any] = field(default_factory=dict)
    written: dict[str, ast.AST] = field(default_factory=dict)  # where each argument is

    def place(self, node: Any, root: Path) -> str:
        cell, line = divmod(node.lineno, CELL)
        name = self.file.relative_to(root).as_posix()
        return f"{name}, cell {cell}, line {line}" if cell else f"{name}:{line}"

    def add(self, call: Call) -> None:
        nodes = {each.arg: each.value for each in getattr(call.node, "keywords", ())}
        for key, value in call.keywords.items():
            if key in GROUPS and isinstance(value, Call):
                self.add(value)
            elif isinstance(key, Unknown):
                self.arguments[key] = None
            elif value is not None:
                name = NAMES.get(key, key.removeprefix("train_"))
                self.arguments[name] = value
                self.written[name] = nodes.get(key) or getattr(value, "node", call.node)


def find(file: Path, text: str) -> list[Launcher]:
    if "sagemaker" not in text or not re.search("|".join(KINDS), text):
        return []
    reader = Reader(ast.Module(list(statements(file, text)), []), file)
    found = {}
    for node in reader.calls:
        name = reader.name_of(node.func)
        kind = name.rpartition(".")[2]
        if kind in KINDS and (name.startswith("sagemaker") or name == kind):
            call, found[node] = reader.arguments(node), Launcher(file, node, kind)
            named = dict(zip(POSITIONAL.get(kind, ()), call.positional, strict=False))
            found[node].add(Call(node, keywords=named | call.keywords))
            _read_command(found[node])
    for node in reader.calls if found else ():
        _read_use(node, reader, found)
    return [each for each in found.values() if not _is_another_framework(each)]


def statements(file: Path, text: str) -> Iterator[ast.stmt]:
    """Of a notebook, those of each cell that is Python."""
    cells = {0: text}
    with swallowed("read a notebook", ValueError, LookupError, TypeError):
        if file.suffix.lower() == ".ipynb":
            numbered = enumerate(json.loads(text)["cells"], 1)
            sources = {n: cell["source"] for n, cell in numbered if cell["cell_type"] == "code"}
            cells = {n: _without_magics("".join(source)) for n, source in sources.items()}
    for number, code in cells.items():
        try:
            yield from ast.increment_lineno(ast.parse(code), number * CELL).body
        except (SyntaxError, ValueError, RecursionError) as error:
            if re.search(rf"\b({'|'.join(KINDS)})\(", code):
                place = file.name + f", cell {number}" * bool(number)
                say(f"{place} seems to hold a launcher, but cannot be read: {error}.")


def _without_magics(code: str) -> str:
    if re.match(r"\s*%%(?!time|capture)", code):
        return ""
    code = re.sub(r"(?m)^(\s*\w+\s*=\s*)[!%].*", r"\1_shell()", code)
    magic = r"(?m)^([ \t]*)(?:!|%%?[a-z])(?:.*\\\n)*.*"
    return re.sub(magic, lambda found: f"{found[1]}pass" + "\n" * found[0].count("\n"), code)


def _read_command(launcher: Launcher) -> None:
    command = launcher.arguments.get("command")
    with swallowed("read a trainer's command", ValueError):
        words = shlex.split(command) if isinstance(command, str) else []
        if words[1:] and words[0].startswith("python") and words[1].endswith(".py"):
            launcher.arguments |= {"entry_point": words[1], "args": words[2:]}
            launcher.written["entry_point"] = launcher.written["args"] = launcher.written["command"]
            del launcher.arguments["command"]


def _read_use(node: ast.Call, reader: Reader, found: dict[ast.Call, Launcher]) -> None:
    """Of a launcher: in fit(), a tuner, a pipeline's step, or a method that adds a setting."""
    method = reader.name_of(node.func).rpartition(".")[2]
    owner = reader.value(node.func.value) if isinstance(node.func, ast.Attribute) else None
    call = reader.arguments(node)
    if method == "TrainingStep":
        owner = call.get("estimator")
    if isinstance(owner, Call) and owner.last_name == "HyperparameterTuner":
        owner = owner.get("estimator", 0)
    if not (isinstance(owner, Call) and isinstance(owner.node, ast.Call) and owner.node in found):
        return
    launcher = found[owner.node]
    given = call.get("inputs", -1 if method == "TrainingStep" else 0)
    if method in ("fit", "train", "TrainingStep"):
        given = given or call.get("input_data_config") or launcher.arguments.get("inputs") or {}
        launcher.add(Call(node, keywords={"inputs": given}))
    elif method == "set_hyperparameters" and isinstance(
        values := launcher.arguments.get("hyperparameters", {}), dict
    ):
        launcher.add(Call(node, keywords={"hyperparameters": values | call.keywords}))
    elif method.startswith("with_"):
        name = method.removeprefix("with_")
        launcher.add(Call(node, keywords={name: call.get(name, 0)}))


def _is_another_framework(launcher: Launcher) -> bool:
    image = launcher.arguments.get("image_uri")
    if isinstance(image, Call) and image.last_name in ("retrieve", "get_image_uri"):
        framework = image.get("framework", 0 if image.last_name == "retrieve" else 1)
        return isinstance(framework, str) and framework != "tensorflow"
    return isinstance(image, str) and bool(re.search("pytorch|mxnet|xgboost|scikit", image))
