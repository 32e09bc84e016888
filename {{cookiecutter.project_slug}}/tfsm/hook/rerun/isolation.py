"""Keep a run that is aside from all in TensorFlow that restoring variables would not undo."""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..adapters import tf_private
from ..adapters.patches import feature
from ..protocol import state
from ..protocol.state import here
from .rerun import Aside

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
        tf_private.around_output(_print, _should_summarize)
    with feature("stopping only once in a py_function"):
        tf_private.around_python_ops(_call_python)
    with feature("stops inside vectorized_map"):
        tf_private.around_vectorizing(_vectorize)


def _graph_follows() -> bool:
    return bool(here.aside and not (here.aside.effects.lasts or here.stopped))


def _seed(original: Any, *arguments: Any, **keywords: Any) -> Any:
    """Each eager op takes the next seed, and ops with the same seeds share one stream."""
    if here.aside and tf.executing_eagerly():
        return OWN_SEED, next(_seeds)
    return original(*arguments, **keywords)


def _collective_key(original: Any, keys: Any, group_key: int, device: str) -> Any:
    """A key is tied to one shape for good, and each strategy starts the same keys afresh.

    Eager gradients are exchanged on threads of TensorFlow's own, which have no `here.aside`.
    """
    is_aside = Aside.under_way and tf.executing_eagerly()
    return next(_keys[group_key, device]) if is_aside else original(keys, group_key, device)


def _print(original: Any, *arguments: Any, **keywords: Any) -> Any:
    return None if _graph_follows() else original(*arguments, **keywords)


def _should_summarize(original: Any, *arguments: Any, **keywords: Any) -> Any:
    return tf.constant(False) if _graph_follows() else original(*arguments, **keywords)


def _call_python(original: Any, func: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Its breakpoints wait for the graph, which calls it for real."""
    if not (here.aside and callable(func) and tf.executing_eagerly()):
        return original(func, *arguments, **keywords)
    doing = {"aside": here.aside, "muted": here.muted or _graph_follows()}

    @functools.wraps(func)
    def aside(*given: Any) -> Any:
        with state.setting(**doing):  # TensorFlow may call it on another thread
            return func(*given)

    return original(aside, *arguments, **keywords)


def _vectorize(original: Any, loop_fn: Any, iters: Any, *arguments: Any, **keywords: Any) -> Any:
    """vectorized_map always makes a graph, so an eager run takes the rows one by one."""
    is_map = getattr(loop_fn, "__qualname__", "").startswith("vectorized_map")
    if not (is_map and here.eager and tf.executing_eagerly() and int(iters)):
        with state.setting(taps=False):  # a write cannot be vectorized
            return original(loop_fn, iters, *arguments, **keywords)
    rows = [loop_fn(tf.constant(row)) for row in range(int(iters))]
    return tf.nest.map_structure(lambda *row: None if row[0] is None else tf.stack(row), *rows)
