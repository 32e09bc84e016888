"""Keep a sandbox from all in the libraries that restoring variables would not undo."""

from __future__ import annotations

import functools
import itertools
import logging
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import tensorflow as tf

from ..adapters import patches, pausing, tf_private
from ..adapters.patches import feature
from ..model import threads
from ..model.threads import here
from . import refusals
from .sandbox import Sandbox, current

FIRST_KEY = 2**30  # far beyond those that TensorFlow counts up from 100
OWN_SEED = 0x7F53
_seeds = itertools.count(1)
_keys: dict[tuple[int, str], itertools.count[int]] = defaultdict(lambda: itertools.count(FIRST_KEY))


def install() -> None:
    with feature("keeping tf.random's numbers after a stop"):
        tf_private.around_seeds(_seed)
    with feature("keeping collective ops apart after a stop"):
        tf_private.around_collective_keys(_collective_key)
    with feature("printing only once in a step that stops"):
        tf_private.around_output(_unless_repeated, _should_summarize)
        patches.wrap(logging.Logger, "handle", _unless_repeated)
    with feature("stopping only once in a py_function"):
        tf_private.around_python_ops(_call_python)
    with feature("stops inside vectorized_map"):
        tf_private.around_vectorizing(_vectorize)


def _graph_follows() -> bool:
    return bool(current.sandbox and not (current.sandbox.is_final or here.stopped))


def _seed(original: Any, *arguments: Any, **keywords: Any) -> Any:
    """Each eager op takes the next seed, and ops with the same seeds share one stream."""
    if current.sandbox and tf.executing_eagerly():
        return OWN_SEED, next(_seeds)
    return original(*arguments, **keywords)


def _collective_key(original: Any, keys: Any, group_key: int, device: str) -> Any:
    """A key is tied to one shape for good, and each strategy starts the same keys afresh.

    Eager gradients are exchanged on threads of TensorFlow's own, which are in no sandbox.
    """
    is_repeated = Sandbox.under_way and tf.executing_eagerly()
    return next(_keys[group_key, device]) if is_repeated else original(keys, group_key, device)


def _unless_repeated(original: Any, *arguments: Any, **keywords: Any) -> Any:
    return None if _graph_follows() else original(*arguments, **keywords)


def _should_summarize(original: Any, *arguments: Any, **keywords: Any) -> Any:
    return tf.constant(False) if _graph_follows() else original(*arguments, **keywords)


def _call_python(original: Any, func: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Its breakpoints wait for the graph, which calls it for real."""
    if not ((sandbox := current.sandbox) and callable(func) and tf.executing_eagerly()):
        return original(func, *arguments, **keywords)
    with (
        here.set(muted=here.muted or _graph_follows()),
        refusals.current.set(is_strict_python=sandbox.is_strict),
    ):
        take_over = threads.carried_over()

    @functools.wraps(func)
    def in_sandbox(*given: Any) -> Any:
        is_profiled = here.profiled  # TensorFlow may call it on another thread
        with take_over(), nullcontext() if is_profiled else pausing.profiled(refusals.profile):
            return pausing.call_traced(func, *given)

    return original(in_sandbox, *arguments, **keywords)


def _vectorize(original: Any, loop_fn: Any, iters: Any, *arguments: Any, **keywords: Any) -> Any:
    """vectorized_map always makes a graph, so an eager run takes the rows one by one."""
    is_map = getattr(loop_fn, "__qualname__", "").startswith("vectorized_map")
    if not (is_map and here.eager and tf.executing_eagerly() and int(iters)):
        return original(loop_fn, iters, *arguments, **keywords)
    rows = [loop_fn(tf.constant(row)) for row in range(int(iters))]
    return tf.nest.map_structure(lambda *row: None if row[0] is None else tf.stack(row), *rows)
