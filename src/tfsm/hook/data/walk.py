"""One pass over a dataset, unshuffled, in which each element knows what it was made from.

Each function runs as its own graph, one element at a time.
"""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from ..adapters import tf_private
from ..adapters.tf_private import Link
from ..model import values
from ..rerun import effects
from ..tracing import functions, traces
from ..tracing.calls import Call

UNCHANGING = (
    *("Shuffle", "Repeat", "ShuffleAndRepeat", "Cache", "Prefetch", "Options", "Shard", "Snapshot"),
    *("AssertCardinality", "PrivateThreadPool", "MaxIntraOpParallelism", "Concatenate"),
)
NESTING = ("FlatMap", "Interleave")
FOLLOWED = (*UNCHANGING, *NESTING, "Take", "Skip", "Map", "Filter", "Batch", "Zip", "IgnoreErrors")
GENERATED = "it comes from a Python generator, which cannot be read again"


@dataclass
class Item:
    value: Any
    link: Link  # that made it
    inputs: list[Item] = field(default_factory=list)
    index: int = 0  # in a source
    error: Exception | None = None  # that the link raised, in place of a value
    usual: Item | None = None  # of a batch with one input that does not fit: one that does

    @property
    def has_failed(self) -> bool:
        return bool(self.error or self.usual)


def obstacle(dataset: Any, is_exact: bool) -> str:
    """Why the pass cannot go through this one transformation."""
    link = tf_private.link_of(dataset)
    kinds = functions.op_types(link.graph) if link.graph else frozenset()
    name = getattr(link.python, "__name__", "")
    if "GeneratorDataset" in kinds or link.kind == "Generator":
        return GENERATED
    if link.inputs and link.kind not in FOLLOWED:
        return f"its pipeline has a {link.kind} step, which hides where an element came from"
    if is_exact and any(kind.startswith(effects.RANDOM + effects.PYTHON) for kind in kinds):
        return f"the function {name} draws or calls Python, so it need not give the same again"
    return ""


def readable(dataset: Any, is_exact: bool) -> tuple[list[Any], str]:
    """The dataset, or else its parts that come before any obstacle, with the first obstacle."""
    inner = [readable(each, is_exact) for each in tf_private.link_of(dataset).inputs]
    why = next(filter(None, (why for _, why in inner)), obstacle(dataset, is_exact))
    parts = [] if why == GENERATED else [part for parts, _ in inner for part in parts]
    return (parts, why) if why else ([dataset], "")


def length(dataset: Any) -> int | None:
    """Of its first source, where that tells how long the pass is."""
    while (link := tf_private.link_of(dataset)).inputs:
        if link.kind in NESTING:
            return None
        dataset = link.inputs[0]
    return count if (count := int(dataset.cardinality())) > 0 else None


def items(dataset: Any, tick: Callable[[], None]) -> Iterator[Item]:
    """`tick` is called for each record of the first source."""
    link = tf_private.link_of(dataset)
    if not link.inputs:
        return _read(dataset, link, tick)
    inputs = [items(d, (lambda: None) if i else tick) for i, d in enumerate(link.inputs)]
    given = itertools.chain(*inputs)
    if link.kind in ("Take", "Skip") and link.size >= 0 and not _is_reordered(link):
        return itertools.islice(given, *([link.size] if link.kind == "Take" else [link.size, None]))
    if link.kind == "IgnoreErrors":
        return (item for item in given if not item.has_failed)
    if link.kind == "Zip":
        return (_zip(link, list(row)) for row in zip(*inputs))
    if link.kind == "Batch":
        return _batch(link, given)
    return _apply(link, given, tick) if link.run else given


def record_of(item: Item, row: int | None = None) -> str:
    """Name the record that an element, or one row of a batch, began as."""
    if item.link.kind == "Batch":
        return record_of(item.inputs[row]) if row is not None and row < len(item.inputs) else ""
    if item.link.kind in NESTING and len(item.inputs) > 1:
        outer, inner = item.inputs
        return f"record {_index(inner)} of {_file(outer) or record_of(outer)}"
    if item.inputs:
        names = [record_of(given, row) for given in item.inputs]
        return next((name for name in names if name.startswith("the file")), names[0])
    return _file(item) or f"record {item.index} of the dataset"


def _index(item: Item) -> int:
    return _index(item.inputs[0]) if item.inputs else item.index


def _file(item: Item) -> str:
    for part in values.leaves(item.value):
        if part.dtype == tf.string and not part.shape.rank and os.path.isfile(part.numpy()):
            return f"the file {os.fsdecode(part.numpy())}"
    return ""


def _is_reordered(link: Link) -> bool:
    inputs = map(tf_private.link_of, link.inputs)
    return link.kind.startswith(("Shuffle", "Shard", "Inter")) or any(map(_is_reordered, inputs))


def _read(dataset: Any, link: Link, tick: Callable[[], None]) -> Iterator[Item]:
    index = -1
    try:
        for index, value in enumerate(dataset):
            tick()
            yield Item(value, link, index=index)
    except tf.errors.OpError as error:  # as in a file that is cut short
        yield Item(None, link, index=index + 1, error=error)


def _apply(link: Link, given: Iterator[Item], tick: Callable[[], None]) -> Iterator[Item]:
    for item in given:
        try:
            result = None if item.has_failed else link.run(item.value)
        except (tf.errors.OpError, ValueError) as error:  # the second: not the shape it promised
            item = Item(None, link, [item], error=error)
        if item.has_failed or (link.kind == "Filter" and result):
            yield item
        elif link.kind == "Map":
            yield Item(result, link, [item])
        elif link.kind in NESTING:
            # TensorFlow hides how the inner dataset was made, so it is read as one source.
            for inner in _read(result, link._replace(kind=""), tick):
                yield Item(inner.value, link, [item, inner], error=inner.error)


def _zip(link: Link, row: list[Item]) -> Item:
    if failed := next((item for item in row if item.has_failed), None):
        return failed
    return Item(tf.nest.pack_sequence_as(link.structure, [item.value for item in row]), link, row)


def _batch(link: Link, given: Iterator[Item]) -> Iterator[Item]:
    """An odd element may be the first of its batch, so the most common shape counts."""
    earlier: list[Item] = []
    while rows := list(itertools.islice(given, link.size)):
        yield from (item for item in rows if item.has_failed)
        rows = [item for item in rows if not item.has_failed]
        kinds = [shapes(item) for item in rows]
        if len(set(kinds)) > 1:
            usual = max(
                earlier + rows, key=lambda i: (kinds + [*map(shapes, earlier)]).count(shapes(i))
            )
            odd = next(item for item in rows if shapes(item) != shapes(usual))
            yield Item(None, link, [odd], usual=usual)
        elif rows:
            stacked = tf.nest.map_structure(_stack, *(item.value for item in rows))
            yield Item(stacked, link, rows)
        earlier = rows[:2]


def shapes(item: Item) -> tuple[tuple[int, ...], ...]:
    return tuple(map(values.shape, values.leaves(item.value)))


def _stack(*parts: Any) -> Any:
    if isinstance(parts[0], tf.Tensor):
        return tf.stack(parts)
    singles = map(tf.data.Dataset.from_tensors, parts)  # such as sparse or ragged ones
    return next(iter(functools.reduce(tf.data.Dataset.concatenate, singles).batch(len(parts))))


def call_of(item: Item) -> Call:
    """Of the function that made it, on its input."""
    link = item.link
    arguments = link.python, item.inputs[0].value
    return Call.of_python(tf_private.call_on_element, arguments, {}, traces.of(link.graph))
