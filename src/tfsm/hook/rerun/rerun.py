"""Run a call again with no stops, from the variables as they are, and log what it does."""

from __future__ import annotations

from collections.abc import Iterable

from ..model import values
from ..model.threads import here
from ..protocol import diagnostics
from ..tracing.calls import Call
from . import effects, op_log, roles, snapshot
from .effects import Unrepeatable
from .op_log import OpLog, Until
from .refusals import Refused
from .sandbox import Sandbox
from .snapshot import Resource


def rerun(call: Call, log: OpLog, strict: bool = True) -> OpLog:
    """As far as `log.until`. Only a call that has failed is run less strictly."""
    if not call.can_run_eagerly:
        raise Unrepeatable("the script calls its concrete function")
    known, written = effects.of(call), effects.variables(call)[1]
    if known.lasts:
        raise Unrepeatable(f"it {known.lasts}")
    log.gradients_wanted = call.trace.gradients
    if (
        log.until is not Until.END and call.trace.gradients <= 1
    ):  # to read a table can be to copy it
        written = [resource for resource in written if resource.size <= snapshot.SMALL]
    sandbox, failure = Sandbox(call.trace, known, written, strict), None
    try:
        with here.set(muted=True):
            with log.recording(), sandbox.running():
                log.result = call.run_eagerly()
            log.outputs = values.leaves(values.logged_loss(log.result) or log.result)
            log.damaged = damaged(written)
            if log.moves is not None:
                log.moves = sandbox.before.moves()
    except (op_log.Enough, Refused):
        pass
    except Exception as error:
        failure = error
    finally:
        sandbox.undo()
    if sandbox.refused:
        raise Unrepeatable(f"it {sandbox.refused}")
    if failure:
        diagnostics.note("Could not run a step eagerly", failure)
        why = f"it fails when it runs eagerly ({diagnostics.describe(failure)})"
        raise Unrepeatable(why) from failure
    log.has_drawn = any(slot.is_generator for slot in sandbox.changes.values())
    return log


def error_of(call: Call, log: OpLog | None = None) -> Exception | None:
    """Of an eager run, whose frames hold the user's locals."""
    try:
        rerun(call, log or OpLog(None, has_ops=False), strict=False)
    except Unrepeatable as problem:
        return problem.__cause__ if isinstance(problem.__cause__, Exception) else None
    return None


def damaged(things: Iterable[Resource]) -> values.Pairs:
    watched = (r for r in things if r.is_weight or roles.is_statistic(r))
    flawed = (r for r in watched if r.variable is not None and any(map(values.flaw, r.pieces())))
    return [(resource.read(), resource.variable) for resource in flawed]
