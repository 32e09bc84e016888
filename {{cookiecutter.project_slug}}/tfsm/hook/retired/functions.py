"""Those that ran a tf.function, or saved and restored variables."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from ..debugger import values
from ..private import tf_private
from ..replay import safety
from ..replay import snapshot as snapshots
from ..replay.rerun import Aside
from ..replay.visit import Visit
from ..shared import state
from ..shared.console import say_once
from ..shared.state import here
from ..steps.engine import Engine
from ..tracing import functions, traces
from ..tracing.functions import Call


def install(run_step: Callable[[Call, Any, list[Any]], Any], eager: bool) -> None:
    class Steps:
        def run(self, call: Call) -> Any:
            if call.function and call.trace.trains and not (here.in_step or here.muted):
                concrete = call.function.get_concrete_function(*call.arguments, **call.keywords)
                return run_step(call, concrete, call.inputs)
            is_eager = call.can_run_eagerly and (eager or functions.wants_eager(call.graph, 1))
            return call.run_eagerly() if is_eager else call.run_graph()

        def tracing_failed(self, call: Call) -> None:
            return None

    functions.hand_calls_to(Steps())


def run_eagerly(call: Call, concrete: Any, inputs: list[Any], variables: list[Any]) -> Any:
    trace = traces.of(concrete.graph) or traces.Trace()
    visit = Visit(Aside(trace, concrete.graph, snapshots.resources(variables)))
    visit.run(call.run_eagerly)
    if visit.is_kept:
        return visit.kept_result()
    with state.setting(muted=True):
        result = tf_private.execute(concrete, inputs)
    visit.conclude(result)
    return result


def warn_if_random(kinds: frozenset[str], place: str) -> None:
    if any(kind.startswith(safety.RANDOM) for kind in kinds):
        say_once(f"The code around {place} uses tf.random, which gives other numbers eagerly.")


def fail_again_eagerly(error: BaseException) -> BaseException | None:
    return Engine.installed.graphs.fail_again(error) if Engine.installed else None


def snapshot(variables: Iterable[Any]) -> values.Pairs:
    return [(variable.read_value(), variable) for variable in variables]


def restore(saved: values.Pairs) -> None:
    for value, variable in saved:
        variable.assign(value)
