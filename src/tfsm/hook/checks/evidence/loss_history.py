"""A few numbers on the loss of one training, which each step adds to."""

from __future__ import annotations

import math
import statistics
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace

from ...sources.readings import Reading

JUMP = 3  # times the usual loss
# The usual loss follows a fall quickly and a rise slowly, so that a steady climb takes off too.
DOWN, UP = 0.1, 0.01
BLOCK = 10  # steps
KEPT = 20


@dataclass
class Spike:
    step: int
    usual: float  # the loss before it
    rate: float | None
    peak: float
    length: int = 1
    always_grew: bool = True


@dataclass
class Block:
    step: int  # its first
    loss: float  # its median
    rate: float  # at its end
    noise: float  # the usual difference between two of its steps


class LossHistory:
    def __init__(self, growth: Callable[..., float]) -> None:
        """`growth` says how many times larger the median kernel is than before any trouble."""
        self.growth = growth
        self.count = 0
        self.first = self.peak = self.usual = math.nan
        self.latest: deque[float] = deque(maxlen=KEPT)
        self.rate: float | None = None
        self.spike: Spike | None = None
        self.start: Block | None = None
        self.best: Block | None = None  # with the highest rate up to it
        self.relapse: list[Block] = []  # the first and latest blocks since half the gain was lost
        self.relapsed_blocks = 0
        self._top_rate = 0.0
        self.scale = math.inf  # of the loss, in mixed precision
        self.skipped = 0  # the steps in a row after which that has fallen
        self.is_contested = False  # other losses are trained in turn with it, as in a GAN
        self.moves: list[tuple[float, float | None]] = []  # of the first steps, with the rate

    def add(self, step: int, reading: Reading) -> None:
        loss, rate = reading.loss, reading.rate
        if (scale := reading.scale) is not None:  # Keras 2's does not fall below 1
            self.skipped = self.skipped + 1 if scale < self.scale or scale <= 1 else 0
            self.scale = scale
        if loss is None or not math.isfinite(loss):
            return
        self.count += 1
        if self.count == 1:
            self.first = self.peak = self.usual = loss
        if not 0 < JUMP * self.usual < loss:
            self.spike = None
            self.usual += (loss - self.usual) * (UP if loss > self.usual else DOWN)
        elif spike := self.spike:
            spike.length, spike.peak = spike.length + 1, max(spike.peak, loss)
            spike.always_grew &= loss > self.latest[-1]
        else:
            self.spike = Spike(step, self.usual, self.rate or rate, loss)
        self.latest.append(loss)
        self.peak, self.rate = max(self.peak, loss), rate
        if self.count % BLOCK == 0:
            losses = list(self.latest)[-BLOCK:]
            noise = statistics.median(abs(a - b) for a, b in zip(losses, losses[1:]))
            self._add_block(Block(step - BLOCK + 1, statistics.median(losses), rate or 0, noise))

    def recent(self, count: int) -> float:
        return statistics.median(list(self.latest)[-count:])

    def _add_block(self, block: Block) -> None:
        self.start = self.start or block
        self._top_rate = max(self._top_rate, block.rate)
        if not self.best or block.loss < self.best.loss:
            self.best = replace(block, rate=self._top_rate)
        gain = self.start.loss - self.best.loss
        if block.loss > self.best.loss + gain / 2 > self.best.loss:
            self.relapse = [*self.relapse[:1], block]
            self.relapsed_blocks += 1
        else:
            self.relapse, self.relapsed_blocks = [], 0
