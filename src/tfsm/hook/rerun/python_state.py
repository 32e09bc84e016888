"""The Python values that traced code can reach: attributes, globals, lists and generators.

A graph froze them when it was traced, while an eager run reads and changes them afresh.
"""

from __future__ import annotations

import functools
import inspect
import io
import operator
import pickle
import random
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import tensorflow as tf

from ..adapters import keras_private
from ..model import user_code
from ..tracing.traces import Trace
from .mentions import Mentions

PLAIN = (bool, int, float, complex, str, bytes, np.generic, type(None))
LARGEST_ARRAY = 16 * 2**20  # bytes
LONGEST_LIST = 100_000  # items that are kept
ENTERED_ITEMS = 100  # items that are looked into
MISSING = object()


@dataclass
class Slot:
    key: tuple[int, str]
    name: str  # by which the user's code reaches it
    read: Callable[[], Any]
    write: Callable[[Any], object]
    is_written: bool = True  # by the traced code, for all we know. Other changes are not its own.
    is_generator: bool = False
    is_new: bool = False  # the code could not have read it, as no class has it either
    value: Any = None

    @property
    def has_changed(self) -> bool:
        return not _same(self.value, self.read())


class PythonState:
    """The values as they are now."""

    def __init__(self, trace: Trace, others: Iterable[object] = ()) -> None:
        self.slots: dict[tuple[int, str], Slot] = {}
        self.streams: dict[str, object] = {}  # files and iterators, which cannot be put back
        self.mentions = Mentions(trace.codes)
        self._globals = {id(names): names for names in trace.codes.values()}
        self._roots = [*trace.held, *others]
        known = -1
        while known != len(self.mentions.codes):  # a function that is found adds its own names
            known = len(self.mentions.codes)
            self._walk()
        for layer in list(trace.layers.values()):
            self._add_settings(layer)

    def changed(self) -> list[Slot]:
        return [slot for slot in self.slots.values() if slot.has_changed]

    def add_global_generators(self) -> None:
        for generator in (random.random, np.random.rand):
            self._add_generator(generator.__self__, "")  # type: ignore[attr-defined]

    def _walk(self) -> None:
        waiting: list[tuple[Any, str]] = [(root, "") for root in self._roots]
        for names in list(self._globals.values()):
            waiting += self._add_names(names, is_users=True)
        seen: dict[tuple[int, bool], object] = {}  # a root is seen again once it has a name
        while waiting:
            thing, name = waiting.pop()
            kind, key = type(thing), (id(thing), bool(name))
            if issubclass(kind, ModuleType) and not _is_users(thing):
                attributes = self.mentions.after(name)
                waiting += [(vars(thing).get(last), f"{name}.{last}") for last in attributes]
            elif key not in seen and not issubclass(kind, (*PLAIN, tf.Tensor, tf.Variable)):
                seen[key] = thing
                waiting += self._visit(thing, kind, name)

    def _visit(self, thing: Any, kind: type, name: str) -> Iterator[tuple[Any, str]]:
        """Add its slots, and give what it holds."""
        if issubclass(kind, (random.Random, np.random.RandomState, np.random.Generator)):
            self._add_generator(thing, name)
        elif kind is np.ndarray:
            if thing.flags.writeable and thing.nbytes <= LARGEST_ARRAY and thing.dtype != object:
                self._add(thing, "", name, thing.tobytes, functools.partial(_refill, thing))
        elif issubclass(kind, (list, tuple, dict, set, deque)):
            yield from self._add_contents(thing, kind, name)
        elif kind is FunctionType:
            yield from self._add_function(thing)
        elif kind is MethodType or (callable(thing) and hasattr(kind, "__self__")):
            yield from [(thing.__self__, name), (getattr(thing, "__func__", None), name)]
        elif kind is functools.partial:
            yield from [(thing.func, name), (thing.args, name), (thing.keywords, name)]
        elif issubclass(kind, type):
            yield from self._add_class(thing)
        elif issubclass(kind, io.IOBase) or (hasattr(kind, "__next__") and not _is_users(kind)):
            is_console = name.startswith(("sys.std", "sys.__std"))
            if name and not (is_console or kind.__module__.startswith("tensorflow")):
                self.streams[name] = thing
        elif isinstance(names := getattr(thing, "__dict__", None), dict):
            for inherited in self._inherited(kind) - names.keys():  # a new value would hide it
                self._add_entry(names, inherited, inherited in self.mentions.stored, is_new=False)
            yield from self._add_names(names, _is_users(kind))
            yield from [(kind, ""), (names.get("__wrapped__"), name)]  # such as a tf.function's
        if hasattr(kind, "__wrapped__"):  # tf.Module and Keras 2 put a proxy around a dict
            yield getattr(thing, "__wrapped__", None), name

    def _add(self, holder: object, part: str, name: str, *access: Any, **traits: Any) -> None:
        if not (slot := self.slots.get(key := (id(holder), part))):
            slot = self.slots[key] = Slot(key, name, *access, **traits)
            slot.value = slot.read()
        slot.name = slot.name or name

    def _add_entry(
        self, names: dict[str, Any], name: str, is_written: bool, is_new: bool = True
    ) -> None:
        def write(value: object) -> object:
            return names.pop(name, None) if value is MISSING else names.update({name: value})

        traits = {"is_written": is_written, "is_new": is_new and name not in names}
        self._add(names, name, name, lambda: names.get(name, MISSING), write, **traits)

    def _inherited(self, kind: type) -> set[str]:
        bases = filter(_is_users, kind.__mro__)
        return {name for base in bases for name in vars(base).keys() & self.mentions.places}

    def _add_names(self, names: dict[str, Any], is_users: bool) -> list[tuple[Any, str]]:
        present = self.mentions.places.keys() & list(names)
        for name in present | self.mentions.stored if is_users else present:
            self._add_entry(names, name, name in self.mentions.stored)
        return [(names.get(name), name) for name in present]

    def _add_settings(self, layer: Any) -> None:
        """Those that a layer's own code reads, which is not the user's."""
        names = vars(layer)
        for name in _settings(layer.__class__) & names.keys():
            self._add_entry(names, name, is_written=False)
        holder, counter = keras_private.SEED_COUNTER
        if counter in (seeds := getattr(names.get(holder), "__dict__", {})):
            self._add_entry(seeds, counter, is_written=True)

    def _add_class(self, kind: type) -> Iterator[tuple[Any, str]]:
        for base in filter(_is_users, kind.__mro__):
            for name, value in list(vars(base).items()):
                if name in self.mentions.places:
                    read = functools.partial(vars(base).get, name)
                    write = functools.partial(setattr, base, name)
                    is_written = name in self.mentions.stored
                    self._add(base, name, name, read, write, is_written=is_written)
                    yield value, name
                elif getattr(value, "__code__", None) in self.mentions.codes:
                    yield value, name

    def _add_function(self, function: Any) -> Iterator[tuple[Any, str]]:
        code: CodeType = function.__code__
        yield vars(function).get("__wrapped__"), ""
        if not user_code.is_users(code.co_filename):
            return
        self.mentions.add(code)
        self._globals[id(function.__globals__)] = function.__globals__
        yield from [(function.__defaults__, ""), *self._add_names(vars(function), False)]
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            read = functools.partial(_contents, cell)
            write = functools.partial(setattr, cell, "cell_contents")
            self._add(cell, "", name, read, write, is_written=name in self.mentions.stored)
            yield read(), name

    def _add_contents(self, thing: Any, kind: type, name: str) -> Iterator[tuple[Any, str]]:
        """Through the plain type's methods, as Keras's own kinds would track each write."""
        plain: Any = next(
            base for base in (list, tuple, dict, set, deque) if issubclass(kind, base)
        )

        def read() -> list[object]:
            if plain is dict:
                return [part for pair in list(dict.items(thing)) for part in pair]
            return list(plain.__iter__(thing))

        def write(items: list[object]) -> None:
            own: Any = kind if kind.__module__ == "collections" else plain
            own.clear(thing)
            fill = own.update if plain in (dict, set) else own.extend
            fill(thing, dict(zip(items[::2], items[1::2])) if plain is dict else items)

        if plain.__len__(thing) <= LONGEST_LIST:
            if plain is not tuple:
                self._add(thing, "", name, read, write)
            yield from ((item, name) for item in read()[:ENTERED_ITEMS])
        inner = getattr(thing, "__dict__", {}).values()  # Keras 2's lists keep their items there
        yield from ((items, name) for items in list(inner) if type(items) is list)

    def _add_generator(self, generator: Any, name: str) -> None:
        if isinstance(generator, random.SystemRandom):
            return
        get: Callable[[], Any]
        put: Callable[[Any], object]
        if isinstance(generator, random.Random):
            get, put = generator.getstate, generator.setstate
        elif isinstance(generator, np.random.RandomState):
            get, put = functools.partial(generator.get_state, legacy=False), generator.set_state
        else:
            get = functools.partial(getattr, generator.bit_generator, "state")
            put = functools.partial(setattr, generator.bit_generator, "state")

        def write(data: bytes) -> None:
            put(pickle.loads(data))

        self._add(generator, "", name, lambda: pickle.dumps(get()), write, is_generator=True)


def _same(first: Any, second: Any) -> bool:
    if first is second or type(first) is not type(second):
        return first is second
    if type(first) is list:
        return len(first) == len(second) and all(map(operator.is_, first, second))
    return isinstance(first, PLAIN) and bool(first == second)


def _refill(array: Any, data: bytes) -> None:
    array[...] = np.frombuffer(data, array.dtype).reshape(array.shape)


def _contents(cell: Any) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # its variable has no value yet
        return MISSING


@functools.cache
def _settings(kind: type) -> set[str]:
    """A layer keeps its constructor's arguments under their own names."""
    constructors = (inspect.unwrap(vars(base).get("__init__", object)) for base in kind.__mro__)
    names = (each.__code__.co_varnames for each in constructors if hasattr(each, "__code__"))
    return {keras_private.TRAINABLE}.union(*names)


def _is_users(holder: Any) -> bool:
    """Of a class or a module."""
    module = sys.modules.get(holder.__module__) if isinstance(holder, type) else holder
    return user_code.is_users(getattr(module, "__dict__", {}).get("__file__") or "<")
