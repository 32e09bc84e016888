"""Work out the values in a launcher without running it."""

from __future__ import annotations

import ast
import json
import operator
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

from tfsm.hook.protocol.diagnostics import swallowed

LONGEST = 10_000  # characters or items in one value
SCOPES = (ast.Module, ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
LOOPS = (ast.For, ast.While)
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.BitOr: operator.or_,
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "str": str,
    "int": int,
    "float": float,
    "json.dumps": json.dumps,
    "os.fspath": os.fspath,
    "os.path.join": os.path.join,
    "os.path.dirname": os.path.dirname,
    "os.path.basename": os.path.basename,
    "pathlib.Path": PurePath,
}
ABSOLUTE = ("os.path.abspath", "os.path.realpath", "os.getcwd", "pathlib.Path.cwd")
METHODS = ("format", "join", "replace", "lower", "upper", "strip", "rstrip", "joinpath", "as_posix")
UPLOADS = {"upload_data": "path", "upload": "local_path"}
CHANGES = ("update", "pop", "setdefault", "clear", "append", "extend", "insert", "remove")


@dataclass(eq=False)
class Unknown:
    node: ast.AST


@dataclass(eq=False)
class Text(Unknown):
    """One with a ? for each gap. An upload's address in S3 is known by the folder that it has."""

    known: str = ""


@dataclass(eq=False)
class Call(Unknown):
    """Of a function or class whose result is not known."""

    name: str = ""  # in full, as it was imported
    positional: list[Any] = field(default_factory=list)
    keywords: dict[Any, Any] = field(default_factory=dict)  # an Unknown key stands for **more

    @property
    def last_name(self) -> str:
        return self.name.rpartition(".")[2]

    def get(self, name: str, position: int = -1) -> Any:
        is_there = 0 <= position < len(self.positional)
        return self.positional[position] if is_there else self.keywords.get(name)


def is_known(value: Any) -> bool:
    if isinstance(value, (dict, list)):
        return all(map(is_known, [*value, *value.values()] if isinstance(value, dict) else value))
    return not isinstance(value, Unknown)


class Reader:
    def __init__(self, tree: ast.Module, file: Path) -> None:
        self._file, self._nodes = file, list(ast.walk(tree))
        self._parents = {c: node for node in self._nodes for c in ast.iter_child_nodes(node)}
        self._values: dict[ast.AST, Any] = {}
        self._imports: dict[str, str] = {}
        self._mentions: dict[str, list[ast.AST]] = {}  # all that may set a name
        for node in self._nodes:
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                names = (each for each in node.names if start or each.asname)
                self._imports |= {each.asname or each.name: start + each.name for each in names}
            elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                self._mentions.setdefault(node.id, []).append(node)
            elif isinstance(node, ast.arg):
                self._mentions.setdefault(node.arg, []).append(node)

    @property
    def calls(self) -> list[ast.Call]:
        return sorted((node for node in self._nodes if isinstance(node, ast.Call)), key=_position)

    def name_of(self, function: ast.AST) -> str:
        if isinstance(function, ast.Attribute):
            return f"{self.name_of(function.value)}.{function.attr}"
        return self._imports.get(name := getattr(function, "id", "?"), name)

    def value(self, node: ast.AST) -> Any:
        if node not in self._values:
            self._values[node] = Unknown(node)  # which ends a circle
            with swallowed("work out a launcher's value", Exception):
                found = self._work_out(node)
                if type(found) is not Unknown and _size(found) <= LONGEST:
                    self._values[node] = found
        return self._values[node]

    def _known(self, node: ast.AST) -> Any:
        if not is_known(value := self.value(node)):
            raise LookupError
        return value

    def _work_out(self, node: ast.AST) -> Any:
        match node:
            case ast.Constant(value=str() | int() | float() | None):
                return node.value
            case ast.List() | ast.Tuple():
                return [self.value(item) for item in node.elts]
            case ast.Dict():
                keys = (key and self.value(key) for key in node.keys)
                return self._table(zip(keys, node.values, strict=True))
            case ast.Name():
                return str(self._file) if node.id == "__file__" else self._of_name(node)
            case ast.JoinedStr():
                parts = list(map(self.value, node.values))
                return _as_text(node, "".join(map(_spelt, parts)), parts)
            case ast.FormattedValue(conversion=-1):
                spec = self._known(node.format_spec) if node.format_spec else ""
                value = self.value(node.value)
                return format(value, spec) if is_known(value) else Text(node, _spelt(value))
            case ast.BinOp(op=ast.Add()) if any(
                isinstance(self.value(side), (str, Text)) for side in (node.left, node.right)
            ):
                parts = [self.value(node.left), self.value(node.right)]
                return _as_text(node, "".join(map(_spelt, parts)), parts)
            case ast.BinOp():
                left, right = self._known(node.left), self._known(node.right)
                if isinstance(node.op, (ast.Pow, ast.Mult)):  # neither may fill the memory
                    left, right = left + 0, right + 0
                    right = right if isinstance(node.op, ast.Mult) or abs(right) < 64 else None
                return OPERATORS[type(node.op)](left, right)
            case ast.UnaryOp():
                return OPERATORS[type(node.op)](self._known(node.operand))
            case ast.Compare(ops=[kind], comparators=[right]):
                return OPERATORS[type(kind)](self._known(node.left), self._known(right))
            case ast.IfExp():
                return self.value(node.body if self._known(node.test) else node.orelse)
            case ast.Subscript():
                return self.value(node.value)[self._known(node.slice)]
            case ast.Attribute(attr="parent" | "name"):
                return getattr(self._known(node.value), node.attr)
            case ast.Attribute(attr="parents"):
                return list(self._known(node.value).parents)
            case ast.Call():
                return self._of_call(node)
        return Unknown(node)

    def _table(self, pairs: Iterator[tuple[Any, ast.expr]]) -> dict[Any, Any]:
        table: dict[Any, Any] = {}
        for key, node in pairs:
            value = self.value(node)
            more = value if isinstance(value, dict) else {Unknown(node): None}
            table |= more if key is None else {key: value}
        return table

    def arguments(self, node: ast.Call) -> Call:
        keywords = self._table((each.arg, each.value) for each in node.keywords)
        return Call(node, self.name_of(node.func), list(map(self.value, node.args)), keywords)

    def _of_call(self, node: ast.Call) -> Any:
        call, function = self.arguments(node), node.func
        method = function.attr if isinstance(function, ast.Attribute) else ""
        owner = self.value(function.value) if isinstance(function, ast.Attribute) else None
        if call.name == "dict":
            return dict(*call.positional) | call.keywords
        if isinstance(owner, Call) and method.startswith("with_"):  # it returns the trainer
            return owner
        if isinstance(owner, dict) and method == "copy":
            return dict(owner)
        if call.last_name in UPLOADS and (path := call.get(UPLOADS[call.last_name], 0)):
            return Text(node, f"file://{_spelt(path)}")
        if (
            isinstance(owner, str)
            and method == "format"
            and not is_known([call.positional, call.keywords])
        ):
            named = {key: _spelt(value) for key, value in call.keywords.items()}
            return Text(node, owner.format(*map(_spelt, call.positional), **named))
        if call.last_name.startswith("Parameter") and "default_value" in call.keywords:
            return call.keywords["default_value"]  # of a pipeline
        if not is_known([call.positional, call.keywords]) and not self._function(call.name):
            return call
        if (
            call.name in ABSOLUTE
            or isinstance(owner, PurePath)
            and method in ("resolve", "absolute")
        ):
            path = os.path.normpath(self._file.parent.joinpath(owner or "", *call.positional))
            return path if call.name.startswith("os.") else PurePath(path)
        if call.name in FUNCTIONS:
            return FUNCTIONS[call.name](*call.positional)
        if isinstance(owner, (str, PurePath)) and method in METHODS:
            return getattr(owner, method)(*call.positional, **call.keywords)
        if own := self._function(call.name):
            results = [each.value for each in ast.walk(own) if isinstance(each, ast.Return)]
            return self.value(results[0]) if len(results) == 1 and results[0] else Unknown(node)
        return call

    def _function(self, name: str) -> ast.FunctionDef | None:
        found = [n for n in self._nodes if isinstance(n, ast.FunctionDef) and n.name == name]
        return found[0] if len(found) == 1 else None

    def _of_name(self, use: ast.Name) -> Any:
        """Its one assignment, or the last one before this use if no other can come between."""
        mentions = self._mentions.get(use.id, [])
        for scope in (node for node in self._above(use) if isinstance(node, SCOPES)):
            if own := [node for node in mentions if self._scope(node) is scope]:
                break
        else:
            return Unknown(use)
        if any(
            isinstance(n, (ast.Global, ast.Nonlocal)) and use.id in n.names for n in self._nodes
        ):
            return Unknown(use)
        last = own[0]
        if own[1:]:
            earlier = (node for node in own if _end(self._statement(node)) <= _position(use))
            last = max(earlier, key=_position)
            loops = {node for node in self._above(use) if isinstance(node, LOOPS)}
            loops -= set(self._above(last))
            is_in_turn = any(loops.intersection(self._above(node)) for node in own)
            if is_in_turn or scope is not self._scope(use) or not self._always_precedes(last, use):
                return Unknown(use)
        match self._parents[last]:
            case ast.Assign(value=node) | ast.AnnAssign(value=ast.expr() as node):
                return self._changed(self.value(node), last, use)
            case ast.arguments() if isinstance(scope, ast.FunctionDef):
                return self._changed(self._of_parameter(scope, use.id), last, use)
        return Unknown(use)

    def _of_parameter(self, function: ast.FunctionDef, name: str) -> Any:
        """Only if the file calls it once."""
        [call] = (self.arguments(n) for n in self.calls if self.name_of(n.func) == function.name)
        names = [each.arg for each in function.args.args]
        defaults = map(self.value, reversed(function.args.defaults))
        given = dict(zip(reversed(names), defaults, strict=False))
        given |= dict(zip(names, call.positional, strict=False)) | call.keywords
        return given[name] if is_known(list(given)) else Unknown(function)

    def _changed(self, value: Any, assigned: ast.AST, use: ast.Name) -> Any:
        """With what was put into a dictionary or a list in between."""
        if not isinstance(value, dict | list):
            return value
        names = (node for node in self._nodes if isinstance(node, ast.Name) and node.id == use.id)
        for name in sorted(names, key=_position):
            part, statement = self._parents[name], self._statement(name)
            is_stored = isinstance(part, ast.Subscript) and not isinstance(part.ctx, ast.Load)
            is_later = self._scope(name) is self._scope(use) and _position(name) >= _position(use)
            is_change = is_stored or getattr(part, "attr", "") in CHANGES
            if not is_change or is_later or _position(name) < _position(assigned):
                continue
            if isinstance(part, ast.Subscript) and isinstance(statement, ast.Assign):
                new = {self.value(part.slice): self.value(statement.value)}
            elif isinstance(call := self._parents[part], ast.Call) and ".update(" in ast.unparse(
                call
            ):
                given = self.arguments(call)
                new = dict(*given.positional) | given.keywords
            else:
                return Unknown(use)
            is_sure = self._always_precedes(name, use)
            value = dict(value) | (new if is_sure else dict.fromkeys(new, Unknown(statement)))
        return value

    def _always_precedes(self, node: ast.AST, use: ast.AST) -> bool:
        statement = self._statement(node)
        blocks = (block for _, block in ast.iter_fields(self._parents[statement]))
        block = next(block for block in blocks if isinstance(block, list) and statement in block)
        return any(above in block for above in self._above(use))

    def _above(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self._parents:
            yield (node := self._parents[node])

    def _scope(self, node: ast.AST) -> ast.AST:
        return next(above for above in self._above(node) if isinstance(above, SCOPES))

    def _statement(self, node: ast.AST) -> ast.AST:
        return (
            node
            if isinstance(node, ast.arg)
            else next(above for above in self._above(node) if isinstance(above, ast.stmt))
        )


def _spelt(value: Any) -> str:
    return str(value) if is_known(value) else value.known if isinstance(value, Text) else "?"


def _as_text(node: ast.AST, text: str, parts: list[Any]) -> str | Text:
    return text if is_known(parts) else Text(node, text)


def _position(node: Any) -> tuple[int, int]:
    return node.lineno, node.col_offset


def _end(node: Any) -> tuple[int, int]:
    """A loop or a `with` sets its name at the start."""
    return _position(node) if hasattr(node, "body") else (node.end_lineno, node.end_col_offset)


def _size(value: Any) -> int:
    if isinstance(value, (dict, list)):
        return sum(map(_size, value.values() if isinstance(value, dict) else value), len(value))
    return value.bit_length() if isinstance(value, int) else len(_spelt(value))
