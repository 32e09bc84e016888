"""Record for TensorBoard's Debugger V2, and keep the recording out of saved models."""

from __future__ import annotations

import os
from typing import Any

import tensorflow as tf

from ..adapters import tf_private
from ..protocol.job import DUMP_FOLDER, Job


def install(job: Job) -> None:
    tf_private.around_saved_graph(_without_debug_ops)
    host = os.environ["SM_CURRENT_HOST"]
    folder = os.path.join(
        job.output_dir, DUMP_FOLDER if host == "algo-1" else f"{host}-{DUMP_FOLDER}"
    )
    tf.debugging.experimental.enable_dump_debug_info(
        folder, tensor_debug_mode=job.dump, circular_buffer_size=-1
    )


def _without_debug_ops(original: Any, *arguments: Any, **keywords: Any) -> Any:
    """Functions that were traced during training hold debug ops already."""
    with tf_private.without_op_callbacks():
        result = original(*arguments, **keywords)
    graph = result[0].graph_def
    for nodes in (graph.node, *(function.node_def for function in graph.library.function)):
        for node in nodes:
            if node.op == "DebugIdentityV2":
                _become(node, "Identity", keep=("T",))
            elif node.op == "DebugNumericSummaryV2":
                node.attr["dtype"].type = (
                    node.attr["output_dtype"].type or tf.float32.as_datatype_enum
                )
                node.attr["value"].tensor.dtype = node.attr["dtype"].type
                _become(node, "Const", keep=("dtype", "value"))
                del node.input[:]
    listed = result[0].meta_info_def.stripped_op_list.op
    for op in [op for op in listed if op.name.startswith("Debug")]:
        listed.remove(op)
    return result


def _become(node: Any, op: str, keep: tuple[str, ...]) -> None:
    node.op = op
    for name in set(node.attr) - set(keep):
        del node.attr[name]
