"""One call of a tf.function, which can be made as a graph or eagerly."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorflow as tf

from ..adapters import pausing
from ..model.threads import here
from .traces import Trace, current

Execute = Callable[[list[Any]], tuple[Any, dict[Hashable, Any]]]  # the result, and more outputs


class Pulled:
    """In place of an iterator among a call's arguments: the batch that it has given."""

    def __init__(self, batch: Any) -> None:
        self.batch = batch

    def get_next(self, name: object = None) -> Any:
        return self.batch

    __next__ = get_next


@dataclass(eq=False)
class Call:
    function: Any  # None where the script has called a concrete function
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    # Known once TensorFlow has chosen the graph. After a failure, `trace` is as far as it came.
    trace: Trace
    concrete: Any = None
    inputs: Any = ()  # the graph's tensors, then its captures
    execute: Execute = lambda _: (None, {})
    feed: Any = ()  # what `execute` takes
    is_fed: bool = False  # we have pulled its batch
    wanted: Any = None  # the values of the trace's `wanted`, once the graph has run
    traced_at: float = 0  # by the run's clock, if it has needed a new graph

    @classmethod
    def of_python(cls, function: Any, arguments: Any, keywords: Any, trace: Trace | None) -> Call:
        """Of code that is no tf.function, to run it again."""
        stand_in = SimpleNamespace(python_function=function, input_signature=None)
        return cls(stand_in, arguments, keywords, trace or Trace())

    @property
    def graph(self) -> Any:
        return None if self.concrete is None else self.concrete.graph

    @property
    def can_run_eagerly(self) -> bool:
        """Vectorizing needs a graph."""
        module = getattr(getattr(self.function, "python_function", None), "__module__", None) or ""
        return self.function is not None and ".parallel_for." not in module

    @property
    def named(self) -> dict[str, Any]:
        """Each argument by its position or name."""
        pairs = (*enumerate(self.arguments), *self.keywords.items())
        return {str(name): v.batch if type(v) is Pulled else v for name, v in pairs}

    @property
    def batch(self) -> Any:
        given = list(self.named.values())
        return given[0] if len(given) == 1 else tuple(given)

    def change_arguments(self, change: Callable[[str, Any], Any]) -> None:
        self.arguments = tuple([change(str(n), v) for n, v in enumerate(self.arguments)])
        self.keywords = {name: change(name, v) for name, v in self.keywords.items()}

    def run_graph(self) -> Any:
        result, self.wanted = self.execute(self.feed)
        return result

    def run_eagerly(self) -> Any:
        """With the conversions that tf.function makes on the way in and out."""
        arguments, keywords = to_tensors((self.arguments, self.keywords))
        specs = self.function.input_signature or ()
        typed = [
            tf.convert_to_tensor(given, spec.dtype) if type(spec) is tf.TensorSpec else converted
            for given, converted, spec in zip(self.arguments, arguments, specs)
        ]
        arguments = (*typed, *arguments[len(typed) :])
        with here.set(eager=True), current.set(call=None):
            result = pausing.call_traced(self.function.python_function, *arguments, **keywords)
        return to_tensors(result, (np.ndarray, np.generic, tf.Variable, int, float, str, bytes))


def to_tensors(structure: Any, kinds: tuple[type, ...] = (np.ndarray, np.generic)) -> Any:
    def convert(leaf: Any) -> Any:
        if type(leaf) is Pulled:
            return Pulled(to_tensors(leaf.batch))
        return tf.convert_to_tensor(leaf) if isinstance(leaf, kinds) or is_table(leaf) else leaf

    leaves = tf.nest.flatten(structure)
    converted = list(map(convert, leaves))
    if all(map(operator.is_, leaves, converted)):
        return structure  # the same lists and dicts, in case the function changes them
    return tf.nest.pack_sequence_as(structure, converted)


def is_table(value: Any) -> bool:
    """A DataFrame or a Series."""
    kind = type(value)
    return kind.__name__ in ("DataFrame", "Series") and kind.__module__.startswith("pandas")
