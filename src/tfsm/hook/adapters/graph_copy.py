"""A copy of a traced function that gives more outputs, and may be given the batch that it pulls.

The script's own graph gains nothing, and none of its Python runs for this. Only we call the copy.
"""

from __future__ import annotations

import copy
import operator
import re
import weakref
from collections.abc import Callable, Hashable, Sequence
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
        self._pack: Callable[[list[Any]], Any] = self._pack_slowly
        self._concrete = weakref.ref(concrete)
        self._own_outputs = len(concrete.function_def.signature.output_arg)
        self._executor, self._interpolator = module("eager.execute"), _interpolator()
        self._executor.execute  # noqa: B018 (it is swapped while op callbacks are on)
        self._used = list(range(len(graph.inputs)))

        direct = [each for each in wanted if each.concrete is None and each.tensor.graph is graph]
        self.keys, self.dtypes = [w.key for w in direct], [w.tensor.dtype for w in direct]
        outputs = [*graph.outputs[: self._own_outputs], *(each.tensor for each in direct)]
        definition = _define(self.name, graph, [*outputs, *(pull.tensors if pull else ())])
        for name, value in concrete.function_def.attr.items():
            definition.attr[name].CopyFrom(value)
        if pull:
            self._cut_out(definition, pull)
        for each in wanted:
            if each.concrete is not None:
                self._reach_into(definition, each)
        if not self._context.has_function(self.name):  # as an inner function's may be already
            self._context.add_function_def(definition)
            weakref.finalize(graph, self._context.remove_function, self.name).atexit = False

    def select(self, inputs: list[Any]) -> list[Any]:
        """Of the original's inputs and captures, those that the copy takes."""
        return inputs if len(inputs) == len(self._used) else [inputs[n] for n in self._used]

    def run(self, inputs: list[Any]) -> tuple[Any, dict[Hashable, Any]]:
        """Give the original's result, and the further outputs."""
        options = self._context.function_call_options
        attributes = ("executor_type", options.executor_type or "")
        attributes += ("config_proto", options.config_proto_serialized)  # type: ignore[assignment]
        count = self._own_outputs + len(self.keys)
        try:
            flat = self._executor.execute(self.name, count, inputs, attributes, self._context)
        except tf.errors.OpError as error:
            error._message = re.sub("|".join(SUFFIXES), "", error.message)
            self._interpolator(self._original).__exit__(type(error), error, None)
            raise
        own, more = (flat or [])[: self._own_outputs], (flat or [])[self._own_outputs :]
        return self._pack(own), dict(zip(self.keys, more))

    def _pack_slowly(self, flat: list[Any]) -> Any:
        """TensorFlow's own way is slow, and few results need it."""
        concrete: Any = self._concrete()
        result = (
            concrete.function_type.pack_output(flat)
            if RELEASE >= (2, 14)
            else concrete._build_call_outputs(flat)
        )
        places = {id(tensor): index for index, tensor in enumerate(flat)}
        if id(result) in places:
            self._pack = operator.itemgetter(places[id(result)])
        elif type(result) is dict and places.keys() >= set(map(id, result.values())):
            order = {key: places[id(value)] for key, value in result.items()}
            self._pack = lambda flat: {key: flat[index] for key, index in order.items()}
        return result

    def _cut_out(self, definition: Any, pull: Pull) -> None:
        """The batch, which is the last of the outputs so far, becomes the last of the inputs."""
        signature, gone, count = (
            definition.signature,
            {op.name for op in pull.ops},
            len(pull.tensors),
        )
        sources = [definition.ret.pop(output.name) for output in signature.output_arg[-count:]]
        del signature.output_arg[-count:]
        names = {source: f"tfsm_batch_{n}" for n, source in enumerate(sources)}
        nodes = [node for node in definition.node_def if node.name not in gone]
        for node in nodes:
            node.input[:] = [
                names.get(x, x) for x in node.input if x[0] != "^" or x[1:] not in gone
            ]
        used = {given.lstrip("^").partition(":")[0] for node in nodes for given in node.input}
        if used & gone or len(names) < count or len(nodes) + len(gone) != len(definition.node_def):
            raise ValueError("the graph uses more of its pull than the batch")
        _set(definition.node_def, nodes)
        for name in [name for name, node in definition.control_ret.items() if node in gone]:
            del definition.control_ret[name]
            signature.control_output.remove(name)
        # An iterator's handle is left out, or a logged call would keep its threads alive.
        used |= set(definition.ret.values())
        self._used = [n for n, given in enumerate(signature.input_arg) if given.name in used]
        attributes = [copy.deepcopy(definition.arg_attr[n]) for n in self._used]
        _set(signature.input_arg, [signature.input_arg[n] for n in self._used])
        definition.ClearField("arg_attr")
        for n, kept in enumerate(attributes):
            definition.arg_attr[n].CopyFrom(kept)
        for name, tensor in zip(names.values(), pull.tensors):  # the optimizer goes by the shapes
            shapes = definition.arg_attr[len(signature.input_arg)].attr["_output_shapes"]
            shapes.list.shape.append(tensor.shape.as_proto())
            signature.input_arg.add(name=name, type=tensor.dtype.as_datatype_enum)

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


def _set(field: Any, messages: list[Any]) -> None:
    copies = copy.deepcopy(messages)
    del field[:]
    field.extend(copies)


def _name_of(concrete: Any) -> str:
    return str(tf.compat.as_str(concrete._inference_function.name))


def _define(name: str, graph: Any, outputs: list[Any]) -> Any:
    api, inputs = module("client.pywrap_tf_session"), {tensor.op for tensor in graph.inputs}
    with graph._c_graph.get() as c_graph:
        function = api.TF_GraphToFunction_wrapper(
            c_graph,
            name,
            False,
            [op._c_op for op in graph.get_operations() if op not in inputs],
            [tensor._as_tf_output() for tensor in graph.inputs],
            [tensor._as_tf_output() for tensor in outputs],
            [],
            [op._c_op for op in graph.control_outputs],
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
