"""One name for each weight, with its layer's."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from ..adapters import patches, tf_private
from ..model import values

# Keras 3 makes the tf.Variable inside a weight later, and under a name without the layer's.
_made: list[tuple[weakref.ref[Any], str]] = []
_paths: dict[int, str] = {}  # by the id of a tf.Variable
_names: dict[int, str] = {}  # the same, once told apart from others with that path


def install_in(keras: Any) -> None:
    patches.observe(keras.layers.Layer, "add_weight", _add_weight)


def _add_weight(weight: Any, layer: Any, /, *_: Any, **__: Any) -> None:
    path = getattr(weight, "path", None) or _own_name(weight)
    owner = getattr(layer, "name", "")
    _made.append((weakref.ref(weight), path if f"/{owner}/" in f"/{path}" else f"{owner}/{path}"))


def name_of(variable: Any) -> str:
    variable = values.unwrap(variable)
    if id(variable) not in _names:
        introduce([variable])
    return _names[id(variable)]


def introduce(variables: Iterable[Any]) -> None:
    """Name the weights of one step. Of two with the same path, the later gets a number."""
    together = {id(variable): variable for variable in map(values.unwrap, variables)}
    new = [variable for key, variable in together.items() if key not in _names]
    if new:
        _read_paths()
    taken = {_names.get(key) for key in together}
    for variable in sorted(new, key=tf_private.age):
        path = _path_of(variable)
        names = (f"{path} ({number})" if number > 1 else path for number in itertools.count(1))
        name = next(name for name in names if name not in taken)
        taken.add(name)
        for part in _parts(variable):
            _remember(_names, part, name)


def paths(variables: Iterable[Any]) -> list[str]:
    """Several may have the same."""
    _read_paths()
    return list(map(_path_of, variables))


def _path_of(variable: Any) -> str:
    return _paths.get(id(variable)) or _own_name(variable)


def by_name(pairs: values.Pairs) -> dict[str, Any]:
    introduce(variable for _, variable in pairs)
    named = {name_of(variable): value for value, variable in pairs}
    return {name: named[name] for name in sorted(named)}


def _read_paths() -> None:
    made, _made[:] = list(_made), []
    for reference, path in made:
        if (weight := reference()) is not None:
            for part in _parts(values.unwrap(weight)):
                _remember(_paths, part, path)


def _parts(variable: Any) -> list[Any]:
    is_spread = isinstance(variable, tf.distribute.DistributedValues)
    return [variable, *(variable.values if is_spread else ())]


def _remember(table: dict[int, str], variable: Any, name: str) -> None:
    table[id(variable)] = name
    weakref.finalize(variable, table.pop, id(variable), None)


def _own_name(variable: Any) -> str:
    return str(variable.name).removesuffix(":0")
