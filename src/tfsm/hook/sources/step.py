"""A step, and the training that it is part of."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from ..data.arrays import Given
from ..history.step_log import LoggedCall, SavedStep, StepLog
from ..model import values
from ..model.stash import Stash
from ..model.threads import ThreadState
from ..protocol import diagnostics
from ..rerun import effects, roles
from ..rerun.effects import Unrepeatable
from ..rerun.op_log import OpLog
from ..rerun.sandbox import Sandbox
from ..rerun.snapshot import Resource
from ..tracing.calls import Call, to_tensors
from .loops import Position
from .readings import Reading


class Training:
    """All the steps that train one set of weights with one function."""

    def __init__(self, weights: list[Resource], written: Sequence[Resource] = ()) -> None:
        """`written` is what its graphs set themselves."""
        self.weights, self.written = weights, list(written)
        self.moves_weights = any(each.is_weight for each in written)
        self.fresh = {weight.key for weight in weights if roles.is_fresh(weight.key)}
        self.age = 0  # how many updates it has begun
        self.rows = 0  # of its first batch
        self.thread = threading.get_ident()
        self.latest: Step | None = None
        self.log: StepLog | None = None
        self.optimizer: Callable[[], Any] = lambda: None
        self.has_failed = False  # with a NaN, from which it has not recovered
        self.is_suspected = False  # the checks may want its latest step again, should it end there
        self.stash = Stash()

    def begin(self, step: Step) -> None:
        self.age += 1
        step.training, self.thread = self, threading.get_ident()

    def release(self) -> None:
        """The script has dropped a weight, and the memory of all should go with it."""
        if self.log:
            self.log.segments = []
        if self.latest:
            self.latest.weights, self.latest.logged, self.latest.op_log = [], None, None
        self.weights, self.latest, self.log, self.stash = [], None, None, Stash()


@dataclass(eq=False)
class Step:
    """A step as far as its latest tape or call."""

    number: int = 0
    call: Call | None = None  # None in an eager loop
    given_batch: Any = None  # unless it is the call's
    weights: list[Resource] = field(default_factory=list)
    position: Position = Position()
    training: Training | None = None  # None if it trains nothing
    logged: LoggedCall | None = None
    reading: Reading | None = None
    result: Any = None  # of its graph, while the checks look at it
    has_run: bool = False  # the variables are those from after its graph
    # These are of an eager run of it.
    loss: Any = None
    gradients: values.Pairs = field(default_factory=list)
    differentiated: int = 0  # how many gradients that has taken
    has_flawed_gradient: bool = False
    op_log: OpLog | None = None
    sandbox: Sandbox | None = None  # while that is under way, for a breakpoint
    unknown: str = ""  # why its loss and gradients cannot be had

    @functools.cached_property
    def batch(self) -> Any:
        if self.given_batch is not None or not self.call:
            return self.given_batch
        if self.call.concrete and effects.of(self.call).lasts.startswith(effects.PULLS):
            return values.Unknown("the step pulls it from an iterator")
        return to_tensors(self.call.batch)

    @property
    def variables(self) -> list[Any]:
        found = {id(weight.variable): weight.variable for weight in self.weights}
        return [variable for variable in found.values() if variable is not None]

    def save(self, follows: bool = False) -> SavedStep | None:
        log = self.training.log if self.training else None
        return (
            SavedStep(log, self.logged, follows) if log and log.segments and self.logged else None
        )

    def as_of(self, saved: SavedStep | None, log: OpLog | None = None) -> Step:
        """For a stop at which the variables are as they were before that call."""
        if not self.call:
            return self
        is_earlier = saved and saved.logged is not self.logged
        logged = saved.logged if saved and is_earlier else None
        step = Step(self.number, self.call, self.given_batch, self.weights, op_log=log)
        if logged:
            weights = [resource for resource in logged.used if resource.is_weight]
            step = Step(logged.step, logged.call, None, weights, op_log=log)
        if log and log.losses:
            step.loss, step.gradients = log.losses[-1], log.gradients
        return step

    @contextmanager
    def rewound(self, saved: SavedStep | None = None) -> Iterator[None]:
        """With the variables as they were before it. It may raise Unrepeatable."""
        saved = saved or self.save()
        if not saved or (self.logged and self.logged.call is not self.call):
            raise Unrepeatable("it is not among the logged steps")
        with saved.rewound():
            yield

    @contextmanager
    def rewound_if_possible(
        self, saved: SavedStep | None = None, wanted: bool = True
    ) -> Iterator[None]:
        with ExitStack() as stack:
            with diagnostics.swallowed("go back to before a step", Unrepeatable):
                stack.enter_context(self.rewound(saved) if wanted else nullcontext())
            yield


@dataclass
class Failure:
    """Of a graph, or of an eager step."""

    error: BaseException
    step: Step
    usual_rows: int = 0
    given: Given | None = None
    dataset: Any = None
    is_after_call: bool = False  # it came in the rest of that iteration

    def is_behind(self, error: BaseException) -> bool:
        text = getattr(self.error, "message", str(self.error))
        return error is self.error or text.strip()[:200] in str(error)


class _Current(ThreadState):
    shown: Step | None = None  # what `tfsm` shows, if that is not the latest training step
    given: Given | None = None  # to the fit(), evaluate() or predict() that is under way
    batch: Any = None  # that Keras has handed to a step which runs eagerly


current = _Current()
