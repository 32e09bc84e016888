"""Refuse several hosts for a script that needs MPI or a parameter server. tfsm starts neither."""

import ast
import re

from tfsm.common.errors import UsageError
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
    nodes = [(file, node) for file, tree in entry.modules(settings) for node in ast.walk(tree)]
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
    packages = (name.partition(".")[0] for name in entry.imported(node))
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
