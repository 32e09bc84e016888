"""Find the script's variables, and tell which of them a record's are."""

from __future__ import annotations

import functools
import gc
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from ..adapters import tf_private
from ..protocol import record
from ..rerun import names, roles, snapshot
from ..rerun.snapshot import Resource


def everything(known: Iterable[Resource] = ()) -> list[Resource]:
    """One for each variable, oldest first. Only a search finds all that eager code may read."""
    is_variable: Callable[[type], bool] = functools.cache(tf_private.is_plain_variable)
    found = (thing for thing in gc.get_objects() if is_variable(type(thing)))
    made = (v for v in found if hasattr(v, "dtype") and not v.name.startswith(tf_private.SWITCH))
    return distinct([*known, *(r for r in snapshot.resources(made) if r.has_value())])


def distinct(things: Iterable[Resource]) -> list[Resource]:
    """Without the copies on further devices."""
    by_variable: dict[int, Resource] = {}
    for resource in (each for each in things if each.variable is not None):
        by_variable.setdefault(id(resource.variable), resource)
    return sorted(by_variable.values(), key=lambda resource: tf_private.age(resource.variable))


def is_dial(resource: Resource) -> bool:
    """A number that the script sets, such as the learning rate."""
    variable = resource.variable
    is_number = variable.shape.rank == 0 and resource.dtype.is_floating
    return bool(is_number and not variable.trainable and not roles.metric_of(resource.key))


def describe(things: list[Resource], own: Iterable[Resource]) -> list[record.Variable]:
    owned = {id(resource.variable) for resource in own}
    return [
        record.Variable(
            name=path,
            dtype=resource.dtype.name,
            shape=list(resource.variable.shape if resource.variable.shape.rank else ()),
            is_own=id(resource.variable) in owned,
            is_weight=resource.is_weight and id(resource.variable) in owned,
            first=None,
        )
        for resource, path in zip(things, names.paths(r.variable for r in things))
    ]


def pair(recorded: list[record.Variable], live: list[record.Variable]) -> dict[int, int]:
    """Their indices. Of those with one shape, by name, and what has been renamed by its order."""
    pairs: dict[int, int] = {}

    def match(traits: Callable[[record.Variable], object]) -> None:
        groups: dict[object, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for side, (variables, done) in enumerate([(recorded, pairs), (live, {*pairs.values()})]):
            for index, each in enumerate(variables):
                if index not in done:
                    groups[each["dtype"], tuple(each["shape"]), traits(each)][side].append(index)
        for old, new in groups.values():
            pairs.update(zip(old, new) if len(old) == len(new) else ())

    match(lambda variable: (variable["is_own"], variable["name"]))
    match(lambda variable: variable["name"])  # ahead of a first step, none is known to be its own
    match(lambda variable: (variable["is_own"], variable["is_weight"]))
    return pairs


def misfit(
    recorded: list[record.Variable], live: list[record.Variable], pairs: dict[int, int]
) -> str:
    """A clause on the first weight that one side lacks."""
    old = [v for i, v in enumerate(recorded) if v["is_weight"] and i not in pairs]
    new = [v for i, v in enumerate(live) if v["is_weight"] and i not in pairs.values()]
    for lost in old[:1]:
        for now in (variable for variable in new if variable["name"] == lost["name"]):
            return f"its weight {now['name']} is {_kind(now)}, and was {_kind(lost)}"
        return f"it has lost the weight {lost['name']}, {_kind(lost)}"
    return f"it has a new weight {new[0]['name']}" if new else ""


def assign(resource: Resource, value: Any, before_write: Callable[[Any], None]) -> None:
    for part in snapshot.resources([resource.variable]):
        before_write(part.handle)
        part.write(tf.convert_to_tensor(value, part.dtype))


def _kind(variable: record.Variable) -> str:
    return f"{variable['dtype']} {tuple(variable['shape'])}"
