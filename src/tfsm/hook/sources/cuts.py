"""A tape's block may cut its batch from all of the data. Only those rows belong in a record."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..adapters import tf_private
from ..history import tensors
from ..history.whole_data import IS_CUT
from ..model import places
from ..protocol.diagnostics import swallowed
from . import loops

ARITHMETIC = (ast.Name, ast.Constant, ast.BinOp, ast.UnaryOp, ast.operator, ast.unaryop, ast.Load)
PLAIN = (*ARITHMETIC, ast.Slice, ast.Tuple, ast.Subscript)  # an index of these calls no Python


class Cut(NamedTuple):
    key: str
    name: str
    whole: Any
    place: Any  # the index
    rows: Any  # None if they are not known ahead of the block


@functools.cache
def _in_block(file: str, line: int) -> list[tuple[str, CodeType | None]]:
    """Of the names that the block never uses whole."""
    block, read = loops.block_at(file, line), loops.names_read(file, line) or set()
    nodes = [node for part in (block.body if block else ()) for node in ast.walk(part)]
    found = [cut for cut in map(_as_cut, nodes) if cut and cut[0].id in read]
    in_cuts = {name for name, _ in found}
    whole = {node.id for node in nodes if isinstance(node, ast.Name) and node not in in_cuts}
    return [(name.id, _compiled(index, read)) for name, index in found if name.id not in whole]


def _as_cut(node: ast.AST) -> tuple[ast.Name, ast.expr | None] | None:
    if isinstance(node, ast.Call) and getattr(node.func, "attr", "") in ("gather", "take"):
        is_by_rows = len(node.args) == 2 and not node.keywords and "gather" in ast.dump(node.func)
        if node.args[1:] and isinstance(node.args[0], ast.Name):
            return node.args[0], node.args[1] if is_by_rows else None
    elif isinstance(node, ast.Subscript):
        rows = node.slice.elts[0] if isinstance(node.slice, ast.Tuple) else node.slice
        if not any(isinstance(part, ast.Name) for part in ast.walk(rows)):
            return None  # columns, or a member of a batch
        holder = node.value
        if isinstance(holder, ast.Attribute) and holder.attr in ("iloc", "loc", "values"):
            return (holder.value, None) if isinstance(holder.value, ast.Name) else None
        if isinstance(holder, ast.Name):
            return holder, node.slice
    return None


def _compiled(index: ast.expr | None, known: set[str]) -> CodeType | None:
    nodes = list(ast.walk(index)) if index else []
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    if not (index and names <= known and all(isinstance(node, PLAIN) for node in nodes)):
        return None
    return compile(f"_index[{ast.unparse(index)}]", "<index>", "eval")


def rows(frame: FrameType, given: dict[str, Any]) -> dict[str, Any]:
    """`given`, with each cut in the place of its whole. One that cannot be had is marked."""
    found = dict(given)
    for cut in _each(frame):
        if cut.rows is None:
            found |= {cut.name: cut.whole, cut.name + IS_CUT: True}
        else:
            found[cut.key] = cut.rows
            if cut.name + IS_CUT not in found:
                found.pop(cut.name, None)
    return found


def put(frame: FrameType, change: Callable[[str, Any], Any]) -> None:
    """Write the recorded rows into the script's own data, or a copy if that cannot be written."""
    for cut in (cut for cut in _each(frame) if cut.rows is not None):
        if (new := change(cut.key, cut.rows)) is cut.rows or new.shape != cut.rows.shape:
            continue
        whole = cut.whole
        is_own = type(whole) is np.ndarray and whole.flags.writeable and whole.flags.owndata
        (copy := whole if is_own else np.array(whole))[cut.place] = new
        values = {cut.name: tf.constant(copy) if isinstance(whole, tf.Tensor) else copy}
        if places.read_locals(frame, values):
            places.set_locals(frame, values)
        else:
            frame.f_globals.update(values)


def _each(frame: FrameType) -> Iterator[Cut]:
    def value(name: str) -> Any:
        return places.read_locals(frame, [name]).get(name, frame.f_globals.get(name))

    for number, (name, code) in enumerate(_in_block(frame.f_code.co_filename, frame.f_lineno)):
        if not tensors.is_data(whole := value(name)):
            continue
        part = index = None
        if code and (array := _as_array(whole)) is not None:
            known = {word: _as_array(value(word)) for word in code.co_names} | {"_index": np.s_}
            with swallowed(
                "cut a batch as its block will", LookupError, TypeError, ArithmeticError
            ):
                if all(each is not None for each in known.values()):
                    index = eval(code, known)
                    part = np.asarray(array[index])
        yield Cut(f"{name}[{number}]", name, whole, index, part)


def _as_array(value: Any) -> Any:
    """With no copy, and none of the script's Python."""
    if isinstance(value, tf_private.EAGER_TENSOR):
        return tf_private.view_on_cpu(value)
    return value if isinstance(value, (np.ndarray, np.integer, int, list, slice)) else None
