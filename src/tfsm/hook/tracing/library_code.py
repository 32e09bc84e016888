"""Run library code untraced where none of the user's can run inside it.

Nearly all of a real model's Python time is in its stock layers, its gradient and its optimizer.
"""

from __future__ import annotations

import functools
import gc
import sys
import weakref
from collections.abc import Hashable
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import tensorflow as tf

from ..adapters import keras_private, patches, pausing, pydevd_private, tf_private
from ..debugger import conditions
from ..model import places, user_code
from ..model.run import Run
from ..model.threads import here
from . import traces

# For each layer: the ids of its attributes, and whether it was stock with those.
_verdicts: weakref.WeakKeyDictionary[Any, tuple[list[int], bool]] = weakref.WeakKeyDictionary()


class _Gradients:
    are_stock = True  # until the user's code supplies one


def install() -> None:
    tf_private.around_custom_gradients(_note_gradient)
    patches.wrap(tf.GradientTape, "gradient", _when_traced(_differentiate))


def install_in(keras: Any, run: Run) -> None:
    optimizer = keras.optimizers.Optimizer
    for kind in (keras.layers.Layer, keras.losses.Loss):
        patches.wrap(kind, "__call__", _when_traced(pausing.call_untraced, _call, run))
    if hasattr(optimizer, "apply"):
        patches.wrap(optimizer, "apply", _when_traced(pausing.call_untraced, _apply, run))
    else:
        patches.wrap(
            optimizer,
            "apply_gradients",
            functools.partial(_apply_pairs, run),
            "self grads_and_vars",
        )
    if not run.mode.debugger:
        return
    for name in ("on_train_batch_begin", "on_train_batch_end"):
        callbacks = functools.partial(pausing.call_untraced, _call_back)
        patches.wrap(keras.callbacks.CallbackList, name, callbacks)
    for name in ("assign", "assign_add", "assign_sub") if hasattr(keras, "Variable") else ():
        patches.wrap(keras.Variable, name, pausing.call_untraced)
    keras_private.around_log_conversion(keras, pausing.call_untraced)


def _when_traced(function: patches.Wrapper, *first: Any) -> patches.Wrapper:
    """With no debugger, Python is watched only while it is traced or runs again."""
    wrapper = functools.partial(function, *first)

    def if_profiled(original: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if here.profiled:
            return wrapper(original, *arguments, **keywords)
        return original(*arguments, **keywords)

    return wrapper if pydevd_private.is_attached() else if_profiled


def is_stock(thing: object) -> bool:
    """Can calling it reach no function of the user's?"""
    waiting, seen = [thing], {id(thing)}
    while waiting:
        thing = waiting.pop()
        if _has_users_class(thing) or _is_users_function(thing):
            return False
        for part in _parts(thing):
            if id(part) not in seen:
                seen.add(id(part))
                waiting.append(part)
    return True


def _call(run: Run, original: Any, owner: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return _run(run, [*arguments, *keywords.values()], original, owner, *arguments, **keywords)


def _call_back(original: Any, callbacks: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if _has_breakpoint_in_a_function():
        return pausing.call_traced(original, callbacks, *arguments, **keywords)
    return original(callbacks, *arguments, **keywords)


def _apply(run: Run, original: Any, optimizer: Any, /, *arguments: Any, **keywords: Any) -> Any:
    weights = arguments[1] if len(arguments) > 1 else keywords.get("trainable_variables")
    if not isinstance(weights, (list, tuple)):  # an iterator would be used up by looking
        return pausing.call_traced(original, optimizer, *arguments, **keywords)
    return _run(run, _constraints(weights), original, optimizer, *arguments, **keywords)


def _apply_pairs(
    run: Run, original: Any, optimizer: Any, grads_and_vars: Any, *arguments: Any, **keywords: Any
) -> Any:
    pairs = list(grads_and_vars)
    given = _constraints([weight for _, weight in pairs])
    return pausing.call_untraced(
        _run, run, given, original, optimizer, pairs, *arguments, **keywords
    )


def _constraints(weights: Any) -> list[object]:
    return [getattr(weight, "constraint", None) for weight in weights]


def _run(
    run: Run, given: list[Any], original: Any, owner: Any, /, *arguments: Any, **keywords: Any
) -> Any:
    if trace := traces.current.trace:
        trace.layers[id(owner)] = owner
    elif not here.profiled and (
        pausing.is_pointless() or _is_passed_over(run) or not _has_breakpoint_in_a_function()
    ):
        return original(owner, *arguments, **keywords)
    plain = (part is None or isinstance(part, tf.Tensor) or is_stock(part) for part in given)
    if _is_stock_layer(owner) and all(plain):
        return original(owner, *arguments, **keywords)
    return pausing.call_traced(original, owner, *arguments, **keywords)


def _is_passed_over(run: Run) -> bool:
    """Before --from-step, and after the first step, in which `build` may stop."""
    return here.in_step and 1 < run.step < run.from_step


def _has_breakpoint_in_a_function() -> bool:
    """Or anywhere else that a call may lead to. The script's own top level is no such place."""
    table = conditions.breakpoints()
    script, lines = _top_level()
    return table is None or any(file != script or not at <= lines for file, at in table.items())


@functools.cache
def _top_level() -> tuple[str, set[int]]:
    file = getattr(sys.modules["__main__"], "__file__", "")
    frames = [f for f in places.outward(sys._getframe()) if f.f_code.co_filename == file]
    if not frames or frames[-1].f_code.co_name != "<module>":  # on another thread
        return "", set()
    script, inner = traces.Trace(), traces.Trace()
    script.add_code(frames[-1].f_code)
    for constant in frames[-1].f_code.co_consts:
        if isinstance(constant, CodeType):
            inner.add_code(constant, nested=True)
    file = user_code.canonical(file)
    return file, script.lines[file] - inner.lines.get(file, set())


def _is_stock_layer(layer: Any) -> bool:
    if _has_users_class(layer) or not isinstance(layer, Hashable):
        return False
    attributes = list(map(id, vars(layer).values()))
    known = _verdicts.get(layer)
    if not known or known[0] != attributes:
        known = _verdicts[layer] = attributes, is_stock(layer)
    return known[1]


def _differentiate(original: Any, /, *arguments: Any, **keywords: Any) -> Any:
    call = pausing.call_untraced if _Gradients.are_stock else pausing.call_traced
    return call(original, *arguments, **keywords)


def _note_gradient(original: Any, /, *arguments: Any, **keywords: Any) -> Any:
    functions = [given for given in arguments if callable(given)]
    _Gradients.are_stock = _Gradients.are_stock and is_stock(functions[-1:])
    return original(*arguments, **keywords)


def _parts(thing: Any) -> list[object]:
    """What it holds, and may call."""
    kind = type(thing)
    if issubclass(kind, (list, tuple, set)):
        return list(thing)
    if issubclass(kind, dict):
        return list(thing.values())
    if kind is FunctionType:
        cells = gc.get_referents(*thing.__closure__ or ())  # an empty cell has none
        return [*cells, *(thing.__defaults__ or ())]
    if kind is MethodType:
        return [thing.__func__, thing.__self__]
    if kind is functools.partial:
        return [thing.func, thing.args, thing.keywords]
    if callable(thing) and not issubclass(kind, (type, ModuleType)):
        return list(getattr(thing, "__dict__", {}).values())
    return []


def _is_users_function(thing: object) -> bool:
    return type(thing) is FunctionType and user_code.is_users(thing.__code__.co_filename)


def _has_users_class(thing: object) -> bool:
    kind: type = type(thing)
    return _is_users_class(kind)


@functools.cache
def _is_users_class(kind: type) -> bool:
    """Also a library's class, if the user has replaced one of its methods."""
    return any(
        user_code.is_users(getattr(sys.modules.get(base.__module__), "__file__", None) or "<")
        or any(map(_is_users_function, vars(base).values()))
        for base in kind.__mro__
    )
