"""`tfsm` in conditions and logpoints. What needs only `tfsm.step` is decided ahead of the step."""

from __future__ import annotations

import ast
import functools
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import CodeType

from ..adapters import pydevd_private
from ..protocol.diagnostics import swallowed

NAME = "tfsm"
PURE = {"abs", "int", "range"}
Line = tuple[str, int]  # with its canonical file
# Inside it, the IDE may evaluate code. It gives the names that we add to a frame's.
Scope = Callable[[], AbstractContextManager[dict[str, object]]]

_scope: Scope
_step: Callable[[], int] = int
_tests: dict[Line, CodeType] = {}  # of the breakpoints that depend on the step
_resting: tuple[object, int, frozenset[Line]] = _tests, 0, frozenset()


class _NoStep:
    def __init__(self, step: int) -> None:
        self.step = step

    def __getattr__(self, name: str) -> object:
        raise AttributeError(f"{NAME}.{name} has no value here, as no training step is in hand")


def install(scope: Scope, step: Callable[[], int]) -> None:
    global _scope, _step
    _scope, _step = scope, step
    pydevd_private.on_breakpoints_changed(_read)
    _read()


def resting() -> frozenset[Line]:
    """The breakpoints whose condition cannot hold during this step."""
    global _resting
    tests, step = _tests, _step()
    if tests and (_resting[0] is not tests or _resting[1] != step):
        _resting = tests, step, frozenset(at for at in tests if not _may_hold(tests[at], step))
    return _resting[2] if tests else frozenset()


def breakpoints() -> dict[str, set[int]] | None:
    """Without those that rest."""
    table = pydevd_private.breakpoints()
    if table:
        for file, line in resting():
            table.get(file, set()).discard(line)
    return table and {file: lines for file, lines in table.items() if lines}


@functools.cache
def rewrite(text: str) -> str:
    if not any(map(_is_tfsm, ast.walk(_parse(text)))):
        return text
    return f"__import__('sys').modules[{__name__!r}].evaluate({text.strip()!r})"


def evaluate(text: str) -> object:
    frame = sys._getframe(1)  # of the rewritten text, with the names of the breakpoint's frame
    with _scope() as added:
        names = {NAME: _NoStep(_step()), **added, **frame.f_globals, **frame.f_locals}
        return eval(text, names)


def step_test(condition: str) -> CodeType | None:
    """The terms that must all hold, and need only the step."""
    terms = [body := _parse(condition).body]
    if isinstance(body, ast.BoolOp) and isinstance(body.op, ast.And):
        terms = body.values
    found = [f"({ast.unparse(term)})" for term in terms if _needs_only_step(term)]
    return compile(" and ".join(found), "<condition>", "eval") if found else None


def _needs_only_step(term: ast.AST) -> bool:
    nodes = list(ast.walk(term))
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    names = [node for node in nodes if isinstance(node, ast.Name) and node.id not in PURE]
    is_step = all(node.attr == "step" and _is_tfsm(node.value) for node in attributes)
    return is_step and 0 < len(attributes) == len(names)


def _may_hold(test: CodeType, step: int) -> bool:
    with swallowed("decide a condition ahead of its step", Exception):  # the debugger will say why
        return bool(eval(test, {NAME: _NoStep(step)}))
    return True


def _read() -> None:
    global _tests
    found = {at: step_test(text) for at, text in pydevd_private.conditions().items()}
    _tests = {at: test for at, test in found.items() if test}


def _is_tfsm(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and node.id == NAME


def _parse(text: str) -> ast.Expression:
    with swallowed("read a condition", SyntaxError, ValueError):  # the debugger will say why
        return ast.parse(text.strip(), mode="eval")
    return ast.Expression(ast.Constant(None))
