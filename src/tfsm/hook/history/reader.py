"""A record's values, put into a running script."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf

from ..model import curves
from ..model.run import RunEnded
from ..protocol import diagnostics, record
from ..protocol.console import say
from ..rerun.snapshot import Resource
from . import tensors, variables
from .sites import TrainingSite, is_number


def refuse(message: str) -> NoReturn:
    say(message)
    raise RunEnded(1)


def refuse_model(why: object) -> NoReturn:
    refuse(f"The model no longer fits the record: {why}. Undo that change, or train again.")


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        diagnostics.note(f"Could not read {what} from the record", error)
        refuse(f"The record {record.damaged(f'{what} cannot be read')}")


class Reader:
    def __init__(self, file: str, is_edited: bool, before_write: Callable[[Any], None]) -> None:
        self.manifest = record.read(file)
        self._arrays = np.load(file, allow_pickle=False)
        self._is_edited, self._before_write = is_edited, before_write
        self._live: dict[int, Resource] = {}  # by their index in the record
        self._firsts: dict[int, float] = {}  # of the dials in this run, by their key
        self.scripts_own: set[int] = set()  # the keys of dials that the edited script has set

    @property
    def resources(self) -> list[Resource]:
        return list(self._live.values())

    def array(self, name: str) -> Any:
        with _reading(f"its array {name}"):
            return tensors.from_array(self._arrays[name], name.startswith(tensors.SERIALIZED))

    def bind(self, sites: list[TrainingSite]) -> str:
        """Find the record's variables, or give a clause on how the model has changed."""
        used = [resource for site in sites for resource in site.used]
        things, recorded = variables.everything(used), self.manifest["variables"]
        live = variables.describe(things, used)
        pairs = variables.pair(recorded, live)
        self._live = {old: things[new] for old, new in pairs.items()}
        self._firsts = {key: value for site in sites for key, value in site.dials.items()}
        has_weights = any(variable["is_weight"] for variable in recorded)
        return variables.misfit(recorded, live, pairs) if has_weights else ""

    def restore(self, take: record.Take) -> None:
        for index, resource in self._live.items():
            self._assign(index, resource, take["variables"][index])

    def history(self) -> list[tuple[str, int, float]]:
        tables = self.manifest["history"]
        with _reading("its history"):
            return [
                (name, int(step), float(value))
                for name in tables.keys() & curves.NAMES
                for step, value in self.array(tables[name]).T
            ]

    def repeat_writes(self, take: record.Take) -> None:
        for index, resource in self._live.items():
            if name := take["writes"].get(str(index)):
                self._assign(index, resource, name)

    def changed(self, take: record.Take, site: TrainingSite | None, key: str, live: Any) -> Any:
        """What takes the place of an argument or a local."""
        if not (given := take["inputs"].get(key)):
            return live
        if given["arrays"]:
            recorded = [list(map(self.array, parts)) for parts in given["arrays"]]
            try:
                if isinstance(live, tf.data.Iterator):  # from which the graph pulls one batch
                    return iter(
                        tf.data.Dataset.from_tensors(tensors.refilled(next(live), recorded))
                    )
                return tensors.refilled(live, recorded)
            except ValueError as why:
                if key.startswith("arg:"):
                    refuse_model(f"its batch has changed, as {why}")
                return live
        if given["number"] is None or not (is_number(live) or isinstance(live, np.number)):
            return live
        first = site.numbers.get(key, live) if site else live
        return _adapted(given["number"], given["first"] if self._is_edited else None, first, live)

    def _assign(self, index: int, resource: Resource, name: str) -> None:
        if resource.key in self.scripts_own:
            return
        value, variable = self.array(name), self.manifest["variables"][index]
        with _reading(f"its variable {variable['name']}"):
            resource.variable.shape.assert_is_compatible_with(value.shape)
            if variable["first"] is not None and self._is_edited:
                now = float(resource.read())
                first = self._firsts.get(resource.key, now)
                value = _adapted(float(value), variable["first"], first, now)
            variables.assign(resource, value, self._before_write)


def _adapted(recorded: Any, recorded_first: Any, first: Any, live: Any) -> Any:
    """A number that an edit has changed from the first step on keeps that change."""
    if recorded_first is None or first == recorded_first:
        return recorded
    can_scale = type(recorded) is float and abs(recorded_first) > sys.float_info.min
    return recorded * first / recorded_first if can_scale else live
