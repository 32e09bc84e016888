"""What a rule is given, and what it gives."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Optional

from ..debugger import places, values
from ..rerun.evidence import Evidence


@dataclass
class Facts:
    """Of one step. The fields cost nothing, while `examine` may run the step again."""

    examine: Callable[[], Evidence]  # raises Unrepeatable
    losses: list[Any] = field(default_factory=list)  # as the user would see them logged
    outputs: list[Any] = field(default_factory=list)  # anything else that it gave
    damaged: values.Pairs = field(default_factory=list)  # weights with a NaN or an Inf after it


@dataclass
class Finding:
    damage: str  # what is wrong
    cause: str
    stack: list[places.Place]  # the user's, innermost first
    rule: str = "nan"
    fix: str = ""
    patience: int = 1  # the steps for which it must hold
    least: int = 1  # the same, if training ends before that
    symptoms: list[str] = field(default_factory=list)
    bad_input: Any = None  # the batch, if a NaN came in with it

    @property
    def key(self) -> tuple[object, ...]:
        return self.rule, *((place.file, place.line) for place in self.stack[:1])


Rule = Callable[[Facts], Optional[Finding]]
