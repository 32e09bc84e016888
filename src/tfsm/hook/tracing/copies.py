"""Get a step's loss and batch out of its graph, by running a copy of that in its place.

A graph's random ops have streams of their own, so once a copy has run it is always the copy.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import tensorflow as tf

from ..adapters import tf_private
from ..adapters.graph_copy import GraphCopy, Pull, Wanted
from ..model.threads import ThreadState
from ..protocol import diagnostics
from .calls import Call, Pulled
from .traces import Trace, current


class _Pulling(ThreadState):
    is_under_way = False  # one pull may be made of others


_pulling = _Pulling()


def install() -> None:
    tf_private.around_pulls(_pull, _pull_optional)


def want(key: Hashable, tensor: Any) -> None:
    """Of the graph that is being traced. Of two with one key, the later counts."""
    if current.trace and tf_private.is_plain_op(tensor.op):
        current.trace.wanted.append(Wanted(key, tensor))


def use_for(call: Call) -> None:
    """If the graph would pull one batch from an argument, that is pulled here."""
    trace = call.trace
    if not (trace.wanted or trace.pull) or tf_private.is_tape_open():
        return
    copy = trace.stash.of(_Copy, call.concrete, trace)
    iterators = [v for v in call.named.values() if _is_iterator(v)] if copy.is_fed else []
    if not copy.graph or copy.is_fed and len(iterators) != 1:
        return
    call.execute, call.feed = copy.graph.run, copy.graph.select(call.inputs)
    if copy.is_fed:
        pulled = Pulled(iterators[0].get_next())
        call.change_arguments(lambda _, value: pulled if value is iterators[0] else value)
        call.feed, call.is_fed = [*call.feed, *_tensors(pulled.batch)], True


class _Copy:
    def __init__(self, concrete: Any, trace: Trace) -> None:
        self.graph: GraphCopy | None = None
        self.is_fed = False
        is_only = trace.pull and trace.pulls == 1 and trace.pull.tensors
        pulls = [trace.pull] if is_only and is_only[0].graph is concrete.graph else []
        for pull in (*pulls, *[None] * bool(trace.wanted)):
            with diagnostics.swallowed("copy a graph", Exception):
                self.graph, self.is_fed = GraphCopy(concrete, trace.wanted, pull), bool(pull)
                return


def _pull(original: Any, iterator: Any, /, *arguments: Any, **keywords: Any) -> Any:
    trace = current.trace
    if not trace or _pulling.is_under_way or tf.executing_eagerly():
        return original(iterator, *arguments, **keywords)
    graph = tf.compat.v1.get_default_graph()
    count = len(graph.get_operations())
    with _pulling.set(is_under_way=True):
        batch = original(iterator, *arguments, **keywords)
    trace.pulls += 1
    if any(iterator is given for given in current.arguments):
        trace.pull = Pull(set(graph.get_operations()[count:]), _tensors(batch))
    return batch


def _pull_optional(*_: Any, **__: Any) -> None:
    if current.trace and not _pulling.is_under_way:
        current.trace.pulls += 1


def _is_iterator(value: Any) -> bool:
    return isinstance(value, tf_private.ITERATORS)


def _tensors(batch: Any) -> list[Any]:
    return [leaf for leaf in tf.nest.flatten(batch, expand_composites=True) if leaf is not None]
