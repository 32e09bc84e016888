"""The dataset that the script is reading, and the search of it."""

from __future__ import annotations

import sys
import threading
import time
import weakref
from collections.abc import Callable
from types import CodeType
from typing import Any

import tensorflow as tf

from ..adapters import pausing, tf_private
from ..model import places
from ..model.threads import here
from ..protocol import timeouts
from ..protocol.console import say
from ..rerun import creation_sites, op_log
from . import walk
from .walk import Item

SEARCH_SECONDS = timeouts.seconds("search")
SILENT_SECONDS = 1.0  # a shorter search shows no progress


class _Latest(threading.local):
    iterator: Callable[[], Any] = staticmethod(lambda: None)
    failure: tuple[str, Any] | None = (
        None  # the message of an error, and the dataset that raised it
    )


class _TooLong(Exception):
    pass


_latest = _Latest()
_datasets: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()  # by iterator
_readings: weakref.WeakKeyDictionary[Any, tuple[str, int]] = weakref.WeakKeyDictionary()
_generators: weakref.WeakKeyDictionary[Any, CodeType | None] = weakref.WeakKeyDictionary()


def install() -> None:
    tf_private.around_iterators(_make, _pull)


def note_origins() -> None:
    """In every run: where each dataset and iterator is made. It adds nothing to a pull."""

    def note_iterator(iterator: Any, dataset: Any) -> None:
        if tf.executing_eagerly() and not here.muted:
            _datasets[iterator] = dataset
            for place in places.lines()[:1]:
                _readings[iterator] = place.file, place.line

    def note_generator(dataset: Any, function: Any, /, *_: Any, **__: Any) -> None:
        _generators[dataset] = getattr(function, "__code__", None)

    tf_private.after_datasets(
        lambda _, dataset, /, *__, **___: creation_sites.note(dataset),
        note_generator,
        note_iterator,
    )


def being_read() -> list[tuple[Any, str, int]]:
    """Each dataset that has an iterator, with the user's line that made that."""
    alive = (reference() for reference in _readings.keyrefs())
    return [(_datasets[each], *_readings[each]) for each in alive if each is not None]


def generator_of(dataset: Any) -> CodeType | None:
    """If from_generator() has made it."""
    return _generators.get(dataset)


def current() -> Any:
    """The one that this thread's latest batch came from, if any did."""
    iterator = _latest.iterator()
    return None if iterator is None else _datasets.get(iterator)


def that_raised(error: BaseException) -> Any:
    message, dataset = _latest.failure or ("", None)
    if message and message in str(error):
        return dataset
    is_pulled_in_graph = isinstance(error, tf.errors.OpError) and "IteratorGetNext" in str(error)
    return current() if is_pulled_in_graph else None


def search(dataset: Any, is_wanted: Callable[[Item], bool], is_exact: bool) -> Item | str:
    """Give the first element that is wanted, or why there is none."""
    parts, why = walk.readable(dataset, is_exact)
    for part in parts:
        progress = _Progress(walk.length(part))
        try:
            with here.set(muted=True), op_log.paused(), pausing.untraced():
                if found := next(filter(is_wanted, walk.items(part, progress.tick)), None):
                    return found
        except _TooLong:
            return f"{SEARCH_SECONDS:g} s did not find it (set {timeouts.PREFIX}SEARCH for more)"
        finally:
            progress.end()
    return why or "a second pass over the data did not give it again"


def _make(original: Any, dataset: Any) -> Any:
    iterator = original(dataset)
    if tf.executing_eagerly() and not here.muted:
        _datasets[iterator], _latest.iterator = dataset, weakref.ref(iterator)
    return iterator


def _pull(original: Any, iterator: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if not here.muted:
        _latest.iterator = weakref.ref(iterator)
    try:
        return original(iterator, *arguments, **keywords)
    except tf.errors.OpError as error:
        if not here.muted:
            _latest.failure = error.message.strip()[:200], _datasets.get(iterator)
        raise


class _Progress:
    def __init__(self, total: int | None) -> None:
        self._total, self._count, self._began = total, 0, time.monotonic()
        self._bar: Any = None

    def tick(self) -> None:
        self._count += 1
        if (elapsed := time.monotonic() - self._began) > SEARCH_SECONDS:
            raise _TooLong
        if elapsed > SILENT_SECONDS:
            if not self._bar:
                say("Reading the data once, to find the record. Stop ends the search.")
                self._bar = tf.keras.utils.Progbar(self._total, interval=0.5, unit_name="record")
            self._bar.update(self._count)

    def end(self) -> None:
        if self._bar:
            sys.stdout.write("\n")
