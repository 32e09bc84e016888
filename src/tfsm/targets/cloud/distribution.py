"""Refuse several hosts for a script that needs MPI or a parameter server. tfsm starts neither."""

import ast
import os
import re
from collections.abc import Iterator
from pathlib import Path

from tfsm.common.errors import UsageError
from tfsm.hook.protocol.job import SRC
from tfsm.project import entry
from tfsm.project.schema import Settings

MPI, SERVER = "MPI", "a parameter server"
PACKAGES = {"horovod": "Horovod", "mpi4py": MPI, "smdistributed": MPI}
OF_A_SERVER = re.compile(r"ParameterServerStrategy(V\d)?|replica_device_setter")
# What `distribution` became in SDK 2.
SWITCHES = {
    "sagemaker_mpi_enabled": MPI,
    "sagemaker_distributed_dataparallel_enabled": MPI,
    "sagemaker_parameter_server_enabled": SERVER,
}


def check(settings: Settings, hosts: int) -> None:
    if hosts < 2:
        return
    values = settings.hyperparameters
    needs = [(SWITCHES[n], n) for n in SWITCHES if values.get(n, "").lower() == "true"]
    nodes = [(file, node) for file, tree in _modules(settings) for node in ast.walk(tree)]
    if not any(_joins_hosts(node) for _, node in nodes):
        needs += [
            (need, f"{file.name}:{node.lineno}")
            for file, node in nodes
            if isinstance(node, (ast.stmt, ast.expr)) and (need := _need(node))
        ]
    for need, place in needs:
        raise UsageError(
            f"The script needs {need} ({place}), which tfsm does not start, so each of the {hosts} "
            "hosts would be billed and train alone. Submit with --instances 1, or use "
            "tf.distribute.MultiWorkerMirroredStrategy, for which each host gets TF_CONFIG."
        )


def _need(node: ast.AST) -> str:
    if isinstance(node, ast.Call) and OF_A_SERVER.fullmatch(_name(node.func)):
        return SERVER
    if isinstance(node, ast.ImportFrom) and any(OF_A_SERVER.fullmatch(a.name) for a in node.names):
        return SERVER
    packages = (name.partition(".")[0] for name in _imported(node))
    return next((PACKAGES[name] for name in packages if name in PACKAGES), "")


def _joins_hosts(node: ast.AST) -> bool:
    """The script has a way that works here, or starts its cluster itself."""
    if isinstance(node, ast.Call):
        words = [w for a in node.args for w in (a.elts[:1] if isinstance(a, ast.List) else [a])]
        starts_mpi = _name(node.func) in ("run", "call", "check_call", "Popen", "system") and any(
            re.match(r"f?['\"](mpirun|mpiexec|horovodrun)\b", ast.unparse(word)) for word in words
        )
        return starts_mpi or _name(node.func) == "MultiWorkerMirroredStrategy"
    is_set = isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
    return is_set and ast.unparse(node).endswith("environ['TF_CONFIG']")


def _name(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _imported(node: ast.AST) -> list[str]:
    """A relative import starts with its dots."""
    if isinstance(node, ast.Import):
        return [each.name for each in node.names]
    if isinstance(node, ast.ImportFrom):
        start = "." * node.level + (f"{node.module}." if node.module else "")
        return [start + each.name for each in node.names]
    return []


def _modules(settings: Settings) -> Iterator[tuple[Path, ast.Module]]:
    """The script, and all of the user's that it imports. Another script's needs do not count."""
    roots = [settings.script.parent, settings.source, settings.source / SRC]
    roots += [folder for library in settings.libraries for folder in (library, library.parent)]
    files = [settings.script]
    for file in files:  # which grows
        yield file, (tree := entry.parse(file))
        for name in (name for node in ast.walk(tree) for name in _imported(node)):
            dots, parts = len(name) - len(name.lstrip(".")), name.lstrip(".").split(".")
            for root in list(file.parents)[dots - 1 : dots] if dots else roots:
                for path in (root.joinpath(*parts[: n + 1]) for n in range(len(parts))):
                    spellings = (Path(f"{path}.py"), path / "__init__.py")
                    files += [f for f in spellings if os.path.isfile(f) and f not in files]
