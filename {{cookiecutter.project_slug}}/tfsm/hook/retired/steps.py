"""Those that counted steps and guarded them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from types import FrameType
from typing import Any

from ..debugger import values
from ..private import tf_private
from ..replay import safety, snapshot
from ..replay.evidence import Evidence
from ..replay.snapshot import Snapshot
from ..rules.facts import Facts, Finding
from ..shared import state
from ..steps import guard, session_step
from ..steps.engine import Engine
from ..steps.view import TrainingStep
from ..tracing.functions import Call


def install(on_reaching_from_step: Callable[[], None] = lambda: None) -> None:
    _engine(on_reaching_from_step).install_in_keras()


def _engine(on_reaching_from_step: Callable[[], None] = lambda: None) -> Engine:
    if not (engine := Engine.installed):
        (engine := Engine(on_reaching_from_step)).install()
    return engine


def finish() -> None:
    _engine().finish()


def current() -> TrainingStep | None:
    return _engine().view()


def is_in_early_step(frame: FrameType) -> bool:
    return _engine().clock.is_in_early_step(frame)


def run_function(call: Call, concrete: Any, inputs: list[Any]) -> Any:
    _engine()
    with state.setting(call=Call(call.function, call.arguments, call.keywords)):
        return tf_private.execute(concrete, inputs)


class Guard:
    def __init__(self, concrete: Any, inputs: list[Any]) -> None:
        self._concrete, self.variables = concrete, list(concrete.graph.variables)

    def run(
        self, call: Call, inputs: list[Any], batch: Any, eager: Callable[[], Any] | None
    ) -> Any:
        with state.setting(batch=batch):
            return eager() if eager else run_function(call, self._concrete, inputs)


of = Guard


def can_replay(call: Call) -> bool:
    concrete = call.function.get_concrete_function(*call.arguments, **call.keywords)
    return not safety.Effects(call.trace, concrete.graph).lasts


def begin(batch: Any) -> None:
    _engine().tapes.record(batch)


def pause() -> None:
    _engine().tapes.pause()


def resumed(in_loop: bool) -> AbstractContextManager[None]:
    return _engine().tapes.resumed() if in_loop else nullcontext()


def check_loss() -> None:
    if evidence := _engine().tapes.evidence:
        _engine().tapes.check(evidence.losses, evidence.gradients)


def suspect(evidence: Evidence) -> None:
    weights = snapshot.resources(variable for _, variable in evidence.gradients)
    _engine().updates.expect(evidence, weights, Snapshot(weights))


def check_weights() -> None:
    _engine().updates.check()


def check(
    ops: set[Any],
    found: dict[int, Any],
    asked: list[Any],
    weights: values.Pairs,
    stack_of: session_step.StackOf,
) -> None:
    losses, damaged = session_step.losses(ops, asked), [w for w in weights if values.flaw(w[0])]
    evidence = session_step.as_evidence(ops, found, losses, damaged, stack_of)
    if finding := guard.judge(Facts(lambda: evidence, evidence.losses, damaged=damaged)):
        guard.report(finding, state.step_number)


def report(finding: Finding, step: int, before: values.Pairs) -> None:
    saved = Snapshot()
    for value, variable in before:
        for resource in snapshot.resources([variable]):
            saved.put(resource, value)
    guard.report(finding, step, saved)
