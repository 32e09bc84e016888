"""Keep a step's inputs without keeping more, or being changed by what the script does next."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from ..adapters import tf_private
from ..rerun import effects, snapshot
from ..rerun.snapshot import MB
from ..tracing.calls import Call, Pulled, is_table
from . import tensors

ALWAYS_COPIED = MB // 4  # a larger array that comes again is the whole data, or one buffer
COPIED, COPIED_VIEW = 4 * MB, 64 * MB
MOST_ITEMS = 100  # a longer list is no batch
_IMMUTABLE = {int, float, bool, str, type(None)}


class Copier:
    """For one step. A slice shares the memory of all that it was cut from, so it is copied."""

    def __init__(self, earlier: Copier | None) -> None:
        self.size = 0  # of what is new
        self._copies: dict[int, Any] = {}
        self._large: dict[int, weakref.ref[Any]] = {}
        self._earlier = earlier._large if earlier else {}

    def keep(self, value: Any) -> Any:
        if (copy := self._copies.get(id(value))) is not None:
            return copy
        kind = type(value)
        if kind in _IMMUTABLE:
            return value
        if kind is tuple or kind is list:
            return kind([self.keep(part) for part in value]) if len(value) <= MOST_ITEMS else value
        if kind is dict:
            return {key: self.keep(part) for key, part in value.items()}
        if kind is Pulled:
            return Pulled(self.keep(value.batch))
        if kind is tf_private.EAGER_TENSOR or tensors.is_data(value):
            return self._copies.setdefault(id(value), self._copy(value))
        return None if isinstance(value, tf_private.ITERATORS) else value

    def keep_call(self, call: Call) -> Call:
        known, copies = effects.of(call), self._copies
        arguments = tuple(map(self.keep, call.arguments))
        keywords = self.keep(call.keywords) if call.keywords else call.keywords
        inputs = () if known.variables else call.inputs
        feed = () if known.lasts else [copies.get(id(given), given) for given in call.feed]
        graph = call.trace, call.concrete, inputs, call.execute, feed, call.is_fed
        return Call(call.function, arguments, keywords, *graph)

    def finish(self) -> None:
        self._copies, self._earlier = {}, {}

    def _copy(self, value: Any) -> Any:
        view = tf_private.view_on_cpu(value) if type(value) is tf_private.EAGER_TENSOR else None
        size = snapshot.bytes_of(value) if view is None else view.nbytes
        if size > ALWAYS_COPIED and type(value).__weakrefoffset__:
            self._large[id(value)] = weakref.ref(value)
            if (reference := self._earlier.get(id(value))) and reference() is value:
                return value
        self.size += size
        if view is not None:
            return view.copy() if size <= COPIED else value
        if isinstance(value, np.ndarray):
            limit = COPIED if value.flags.owndata else COPIED_VIEW
            return np.array(value) if size <= limit else value
        return value.copy() if is_table(value) and size <= COPIED_VIEW else value
