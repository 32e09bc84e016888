"""What is known of the steps that train one set of weights."""

from __future__ import annotations

import statistics
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..adapters import keras_private
from ..checks.course import Course
from ..checks.validation_skew import Scale
from ..debugger import places, values
from ..protocol.history import Series
from ..protocol.state import here
from ..rerun import made, roles
from ..rerun.recorder import IN_MEMORY
from ..rerun.snapshot import Resource
from .counting import Step
from .takeoff import Pin

SAMPLED_KERNELS, SAMPLED_VALUES = 16, 4096
Sample = dict[int, Any]  # some values of some kernels, by their key


class Training:
    def __init__(self, weights: list[Resource], moved: Sequence[Resource]) -> None:
        """`moved` leaves out those that are known to be frozen."""
        self.age = 0  # how many steps it has begun
        self.course = Course(self._growth)
        self.fresh = {weight.key for weight in weights if roles.is_fresh(weight.key)}
        self.weights = weights  # so that their keys stay theirs
        kernels = [w for w in moved if len(w.variable.shape) > 1 and w.size <= IN_MEMORY]
        self._kernels = kernels[:: -(-len(kernels) // SAMPLED_KERNELS) or 1]
        self._first = self._latest = self._calm = self._sample()
        self._sampled_at = 1
        self.latest: Step | None = None
        self.pin: Pin | None = None
        self.optimizer: Callable[[], Any] = lambda: None
        self.given: Callable[[], object] = lambda: None  # to the fit() of its latest step
        self._data: object = None  # the ids of that one's arrays
        self.suspects: set[tuple[object, ...]] = set()  # found at each look so far, and not yet due
        self.causes: set[str] = set()  # the rules that have had their say
        self.scales: dict[int, Scale] = {}
        self.rows = 0

    def note_data(self) -> None:
        """Other data gives other losses, so its course begins anew."""
        self.given = weakref.ref(here.given) if here.given else lambda: None
        data = list(map(id, here.given.data.values())) if here.given else self._data
        if self._data not in (None, data):
            self.course, self.pin = Course(self._growth), None
        self._data = data

    def start_from(self, losses: Series) -> None:
        """For a replay, once the weights are the record's."""
        self.course, self.pin, self._calm = Course(self._growth), None, self._sample()
        for step, loss in zip(losses.steps, losses):
            self.course.add(step, loss, None)

    def measure_move(self) -> None:
        """Ahead of a step. It gives a figure if the step before has had its turn too."""
        before, self._latest = self._latest, self._sample()
        ratios = [
            _rms(self._latest[k] - old) / size for k, old in before.items() if (size := _rms(old))
        ]
        if ratios and self._sampled_at == self.age - 1:
            self.course.moves.append((statistics.median(ratios), self.course.rate))
        self._sampled_at = self.age

    def note_takeoff(self) -> None:
        """By a graph's loss the update has been made, so the kernels may have grown already."""
        now = self._sample()
        if self._growth(now) < 2:
            self._calm = now

    def unmoved(self) -> set[int]:
        return {key for key, now in self._sample().items() if (now == self._first[key]).all()}

    def line_of_rate(self) -> list[places.Place]:
        """The user's schedule, or the line that made the stock one or the optimizer."""
        optimizer = self.optimizer()
        schedule = keras_private.schedule_of(optimizer) if optimizer else None
        callbacks = (here.given.arguments.get("callbacks") if here.given else None) or ()
        functions = [vars(each).get("schedule") for each in tf.nest.flatten(list(callbacks))]
        functions += [schedule, getattr(type(schedule), "__call__", None)]  # noqa: B004
        own = next(filter(None, map(made.end_of, functions)), [])
        return own or made.of([schedule, optimizer]) or places.current()

    def _sample(self) -> Sample:
        found = {}
        for kernel in self._kernels:
            flat = tf.reshape(kernel.read(), [-1])
            found[kernel.key] = values.array(flat[:: len(flat) // SAMPLED_VALUES | 1])
        return found

    def _growth(self, now: Sample | None = None) -> float:
        now = now or self._sample()
        ratios = [_rms(now[key]) / size for key, old in self._calm.items() if (size := _rms(old))]
        finite = [ratio for ratio in ratios if np.isfinite(ratio)]
        return statistics.median(finite) if finite else 1.0


def _rms(array: Any) -> float:
    with np.errstate(all="ignore"):
        return float(np.sqrt(np.mean(np.square(array)))) if array.size else 0.0
