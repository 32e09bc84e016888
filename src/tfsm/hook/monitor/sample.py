"""One look at the running script."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from ..protocol.status import INPUT
from . import stacks
from .stacks import Stack


@dataclass
class Sample:
    stack: Stack  # of the thread that trains
    activity: str
    seconds: float  # that it stands for
    idle: float  # seconds since a step has ended, or since training began
    patience: float  # the seconds after which that is a stall
    is_quiet: bool  # the process takes hardly any processor time

    @property
    def is_stalled(self) -> bool:
        return self.idle >= self.patience

    @functools.cached_property
    def threads(self) -> list[Stack]:
        """The one that trains first, and then those that make batches."""
        others = (each for each in stacks.of_all() if each.thread != self.stack.thread)
        return [self.stack, *sorted(others, key=lambda each: not each.loads)]

    @property
    def awaited(self) -> Stack:
        """The thread whose line holds training up."""
        if self.activity == INPUT and stacks.LOADER not in self.stack.labels:
            loaders = (each for each in self.threads[1:] if each.loads and each.users)
            return next(loaders, self.stack)
        return (
            self.stack
            if self.stack.users
            else next((t for t in self.threads if t.users), self.stack)
        )

    def described(self) -> list[str]:
        return stacks.described(self.threads, self.is_quiet)
