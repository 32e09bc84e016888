"""The values of some variables, kept in memory or on disk."""

from __future__ import annotations

import errno
import functools
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import tensorflow as tf

from ..adapters import tf_private
from ..model import values

MB = 2**20
SMALL = 64 * 1024  # bytes
IN_MEMORY = 32 * MB  # of a snapshot that is kept. A larger one goes to disk.
PIECE = 4 * MB
DISK_SHARE = 0.1  # of the free space. The script's own files come first.


class Resource:
    """A variable on one device. Going by its handle bypasses strategies, and our own patches."""

    def __init__(self, handle: Any, dtype: Any, size: int, variable: Any = None) -> None:
        self.handle, self.dtype, self.key = handle, dtype, id(handle)
        self.size = size  # in bytes
        self.is_table = False  # a graph looks its rows up
        self.is_weight = variable is not None and bool(variable.trainable and dtype.is_floating)
        self._variable = (lambda: None) if variable is None else weakref.ref(variable)

    @property
    def variable(self) -> Any:
        """The user's, which may span devices. None once the script has dropped it."""
        return self._variable()

    def read(self) -> Any:
        """It costs no copy until the variable is written."""
        return tf_private.read(self.handle, self.dtype)

    def pieces(self) -> Iterator[Any]:
        """By rows, if that spares a copy of all: TensorFlow copies a table whenever it is read."""
        rows = (
            self.variable.shape[0]
            if self.is_table and self.size > IN_MEMORY and self.variable is not None
            else None
        )
        if not rows:
            yield self.read()
            return
        count = max(1, rows * PIECE // self.size)
        for start in range(0, rows, count):
            indices = tf.range(start, min(start + count, rows))
            yield tf.raw_ops.ResourceGather(resource=self.handle, indices=indices, dtype=self.dtype)

    def write(self, value: Any) -> None:
        tf.raw_ops.AssignVariableOp(resource=self.handle, value=value)

    def has_value(self) -> bool:
        return bool(tf.raw_ops.VarIsInitializedOp(resource=self.handle))


def resources(variables: Iterable[Any]) -> list[Resource]:
    found = {}
    for variable in map(values.unwrap, variables):
        if not isinstance(variable, tf.Variable):  # Keras has yet to make it
            continue
        whole = tf_private.container(variable)
        is_spread = isinstance(whole, tf.distribute.DistributedValues)
        for part in whole.values if is_spread else [whole]:
            if not tf_private.is_symbolic(handle := part.handle):
                size = _size(part.dtype, part.shape)
                found[id(handle)] = Resource(handle, part.dtype, size, whole)
    return list(found.values())


def key_of(variable: Any) -> int:
    return resources([variable])[0].key


def behind(handle: Any) -> Resource | None:
    """None for a variable that is only being made."""
    if not (kind := tf_private.type_of(handle)):
        return None
    resource = Resource(handle, kind[0], _size(*kind))
    return resource if resource.has_value() else None


def size_of(things: Iterable[Resource]) -> int:
    return sum(resource.size for resource in things)


@functools.cache
def item_size(dtype: Any) -> int:
    return int(dtype.size) if dtype.is_numpy_compatible else 8


def bytes_of(tensor: Any) -> int:
    if not isinstance(tensor, tf.Tensor):
        if isinstance(tensor, np.ndarray):
            return tensor.nbytes
        if not tf.nest.is_nested(tensor) and not isinstance(
            tensor, tf.__internal__.CompositeTensor
        ):
            return 8 * int(getattr(tensor, "size", 0))  # a DataFrame, or a replica's lack of rows
        return sum(map(bytes_of, tf.nest.flatten(tensor, expand_composites=True)))
    if (dtype := tensor.dtype) is tf.string:
        return int(tf.reduce_sum(tf.strings.length(tensor)))
    return _size(dtype, tensor.shape)


def _size(dtype: Any, shape: Any) -> int:
    return int(shape.num_elements() or 0) * item_size(dtype)


@dataclass(frozen=True)
class _OnDisk:
    offset: int
    dtype: Any
    shape: tuple[int, ...]


class Snapshot:
    _returns: weakref.WeakSet[Snapshot] = weakref.WeakSet()  # see `restored`

    def __init__(self, things: Iterable[Resource] = (), is_kept: bool = False) -> None:
        """One that is kept while training goes on must not take the memory which that needs."""
        self.size, self.count, self._is_kept = 0, 0, is_kept
        self._saved: dict[int, tuple[Resource, Any]] = {}
        self._file: IO[bytes] | None = None
        self.add(things)

    def __contains__(self, key: int) -> bool:
        return key in self._saved

    @property
    def resources(self) -> list[Resource]:
        return [resource for resource, _ in self._saved.values()]

    @property
    def pairs(self) -> values.Pairs:
        return [(self._load(value), resource) for resource, value in self._saved.values()]

    def add(self, things: Iterable[Resource]) -> None:
        """Those that it has already stay as they are."""
        new = {resource.key: resource for resource in things if resource.key not in self._saved}
        is_beyond = self._is_kept and self.size + size_of(new.values()) > IN_MEMORY
        for key, resource in new.items():
            self.size, self.count = self.size + resource.size, self.count + 1
            is_large = resource.size > SMALL and resource.dtype.is_floating
            value = self._store(resource) if is_beyond and is_large else resource.read()
            self._saved[key] = resource, value

    def value(self, key: int) -> Any:
        return self._load(self._saved[key][1])

    def put(self, resource: Resource, value: Any) -> None:
        self._saved[resource.key] = resource, value

    def moves(self) -> dict[int, tuple[float, float]]:
        """By each weight's key: the squared size of its change since, and its own before."""
        return {
            r.key: (values.squared(r.read() - value), values.squared(value))
            for value, r in self.pairs
            if r.is_weight
        }

    def restore(self) -> None:
        for resource, value in self._saved.values():
            resource.write(self._load(value))

    @contextmanager
    def restored(self) -> Iterator[None]:
        """Go back for the length of a block. What the user edits in it holds afterwards."""
        now = Snapshot(self.resources)
        Snapshot._returns.add(now)
        try:
            self.restore()
            yield
        finally:
            Snapshot._returns.discard(now)
            now.restore()

    @classmethod
    def note_edit(cls, key: int) -> None:
        for snapshot in list(cls._returns):
            snapshot._saved.pop(key, None)

    def _store(self, resource: Resource) -> _OnDisk:
        if self.size > DISK_SHARE * shutil.disk_usage(tempfile.gettempdir()).free:
            raise OSError(errno.ENOSPC, "the temporary folder has too little room to spare")
        if not self._file:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as this does)
            weakref.finalize(self, self._file.close)
        offset, rows = self._file.seek(0, 2), 0
        for array in map(np.asarray, resource.pieces()):
            self._file.write(array.reshape(-1).view(np.uint8).data)
            rows += len(array)
        self._file.flush()
        return _OnDisk(offset, array.dtype, (rows, *array.shape[1:]))

    def _load(self, value: Any) -> Any:
        if not (isinstance(value, _OnDisk) and self._file):
            return value
        self._file.seek(value.offset)
        data = self._file.read(int(np.prod(value.shape)) * value.dtype.itemsize)
        return tf.constant(np.frombuffer(data, value.dtype).reshape(value.shape))
