"""A copy of a traced function that gives more outputs, and may be given the batch that it pulls.

The script's own graph gains nothing, and none of its Python runs for this. Only we call the copy.
"""

from __future__ import annotations

import re
import weakref
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.core.framework import function_pb2

from .tf_private import RELEASE, module

SUFFIXES = "_tfsm_copy", "_tfsm_fed"


class Wanted(NamedTuple):
    """A tensor of a graph, or all that is wanted of a function that it calls."""

    key: Hashable
    tensor: Any = None
    concrete: Any = None
    inside: Sequence[Wanted] = ()


class Pull(NamedTuple):
    """The ops by which a graph takes a batch from an iterator, and that batch's tensors."""

    ops: set[Any]
    tensors: list[Any]


class GraphCopy:
    def __init__(self, concrete: Any, wanted: Sequence[Wanted], pull: Pull | None = None) -> None:
        graph, self._context = concrete.graph, module("eager.context").context()
        self._original, self.name = (
            concrete._inference_function,
            _name_of(concrete) + SUFFIXES[bool(pull)],
        )
        self._pack = concrete.function_type.pack_output if RELEASE >= (2, 14) else None
        self._concrete = weakref.ref(concrete)
        self._own_outputs = len(concrete.function_def.signature.output_arg)
        # An iterator's handle is left out, or a logged call would keep its threads alive.
        unused = {id(x) for x in graph.inputs if pull and _is_only_in(x, pull.ops)}
        self._used = [index for index, x in enumerate(graph.inputs) if id(x) not in unused]

        direct = [each for each in wanted if each.concrete is None]
        self.keys, self.dtypes = [w.key for w in direct], [w.tensor.dtype for w in direct]
        inputs = [*(graph.inputs[index] for index in self._used), *(pull.tensors if pull else ())]
        outputs = [*graph.outputs[: self._own_outputs], *(each.tensor for each in direct)]
        definition = _define(self.name, graph, inputs, outputs, pull.ops if pull else set())
        for name, value in concrete.function_def.attr.items():
            definition.attr[name].CopyFrom(value)
        for index in range(len(self._used), len(inputs)):  # the optimizer goes by the shapes
            shapes = definition.arg_attr[index].attr["_output_shapes"].list.shape
            del shapes[:]
            shapes.append(inputs[index].shape.as_proto())
        for each in wanted:
            if each.concrete is not None:
                self._reach_into(definition, each)
        if not self._context.has_function(self.name):  # as an inner function's may be already
            self._context.add_function_def(definition)
            weakref.finalize(graph, self._context.remove_function, self.name).atexit = False

    def select(self, inputs: list[Any]) -> list[Any]:
        """Of the original's inputs and captures, those that the copy takes."""
        return inputs if len(inputs) == len(self._used) else [inputs[i] for i in self._used]

    def run(self, inputs: list[Any]) -> tuple[Any, dict[Hashable, Any]]:
        """Give the original's result, and the further outputs."""
        options = self._context.function_call_options
        attributes = ("executor_type", options.executor_type or "")
        attributes += ("config_proto", options.config_proto_serialized)  # type: ignore[assignment]
        count = self._own_outputs + len(self.keys)
        try:
            flat = module("eager.execute").execute(
                self.name, count, inputs, attributes, self._context
            )
        except tf.errors.OpError as error:
            error._message = re.sub("|".join(SUFFIXES), "", error.message)
            _interpolator()(self._original).__exit__(type(error), error, None)
            raise
        own, more = (flat or [])[: self._own_outputs], (flat or [])[self._own_outputs :]
        pack = self._pack or self._concrete()._build_call_outputs  # type: ignore[union-attr]
        return pack(own), dict(zip(self.keys, more))

    def _reach_into(self, definition: Any, wanted: Wanted) -> None:
        calls = (node for node in definition.node_def if node.op.endswith("PartitionedCall"))
        name = _name_of(wanted.concrete)
        for node in [node for node in calls if node.attr["f"].func.name == name][-1:]:
            inner = GraphCopy(wanted.concrete, wanted.inside)
            node.attr["f"].func.name, types = inner.name, node.attr["Tout"].list.type
            node.attr.pop("_output_shapes", None)
            for key, dtype in zip(inner.keys, inner.dtypes):
                output = f"tfsm_{len(self.keys)}"
                definition.signature.output_arg.add(name=output, type=dtype.as_datatype_enum)
                definition.ret[output] = f"{node.name}:output:{len(types)}"
                types.append(dtype.as_datatype_enum)
                self.keys.append(key)
                self.dtypes.append(dtype)


def _name_of(concrete: Any) -> str:
    return str(tf.compat.as_str(concrete._inference_function.name))


def _is_only_in(tensor: Any, ops: set[Any]) -> bool:
    users = tensor.consumers()
    return bool(users) and ops.issuperset(users)


def _define(
    name: str, graph: Any, inputs: list[Any], outputs: list[Any], left_out: set[Any]
) -> Any:
    api, left_out = module("client.pywrap_tf_session"), left_out | {x.op for x in graph.inputs}
    with graph._c_graph.get() as c_graph:
        function = api.TF_GraphToFunction_wrapper(
            c_graph,
            name,
            False,
            [op._c_op for op in graph.get_operations() if op not in left_out],
            [tensor._as_tf_output() for tensor in inputs],
            [tensor._as_tf_output() for tensor in outputs],
            [],
            [op._c_op for op in graph.control_outputs if op not in left_out],
            [],
            None,
            "",
        )
    try:
        with module("framework.c_api_util").tf_buffer() as buffer:
            api.TF_FunctionToFunctionDef(function, buffer)
            data = bytes(api.TF_GetBuffer(buffer))
    finally:
        api.TF_DeleteFunction(function)
    return function_pb2.FunctionDef.FromString(data)


def _interpolator() -> Any:
    """It adds the lines that made a failed op to the error's message."""
    home = "atomic_function" if RELEASE >= (2, 13) else "monomorphic_function"
    name = "InterpolateRuntimeError" if RELEASE >= (2, 14) else "_InterpolateFunctionError"
    return getattr(module(f"eager.polymorphic_function.{home}"), name)
