"""Replay a record: let the script reach its training, then put the recorded steps in its own."""

from __future__ import annotations

import functools
import json
import random
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf

from ..adapters import tf_private
from ..debugger import stops
from ..history import reader, sites, tensors, writer
from ..history.sites import FIT, Inputs, TrainingSite, Where
from ..model import places, values
from ..model.curves import Curves
from ..model.run import RunEnded
from ..model.threads import here
from ..protocol import findings, record
from ..protocol.console import say, say_once
from ..protocol.findings import Reported
from ..rerun.snapshot import Snapshot
from ..tracing.calls import Call
from . import inputs
from .loops import Stack
from .step import Step, current
from .steps import Steps

Show = Callable[[Step, Reported, list[places.Place]], None]  # stops there


class Player:
    def __init__(self, steps: Steps, show: Show) -> None:
        self._steps, self._run, self._job, self._show = steps, steps.run, steps.run.job, show
        self._reader = reader.Reader(self._job.replay, bool(self._job.edits), steps.on_write)
        self._manifest = manifest = self._reader.manifest
        self._finding, self._failing = (
            record.finding(manifest),
            manifest["takes"][manifest["failing"]],
        )
        start = record.start(manifest, self._job.from_step, bool(self._job.edits))
        self._takes = manifest["takes"][start:]
        self._sites: dict[int, TrainingSite] = {}  # that the script has reached, by their number
        # How many more sites come first than in the record. A resumed run may have skipped a fit().
        self._shift: int | None = None
        if not any(map(sites.are_in_the_code, manifest["sites"].values())):
            self._shift = next((outcome["shift"] for outcome in self._job.outcomes), 0)
        self._unused = ""  # why the failing step has not had the recorded batch
        # For a stop at the failing step, should it not fail.
        self._scene: tuple[Snapshot, list[places.Place]] | None = None
        self._step: Step | None = None
        self._earlier_stops = 0
        for seed in (random.seed, np.random.seed, tf.random.set_seed):
            seed(0)  # or a second replay could pass by chance

    def in_fit(self, batch: Any, take_step: Callable[[Any], Any]) -> Any:
        """Each fit() takes one step, which makes its variables. The recorded one then goes on."""
        if not self._takes:
            self.end()
        try:
            logs = take_step(batch)
        except Exception:
            if not self._is_recorded_fit():
                raise
            if not self._sites[self._live(self._takes[0]["stage"])].used:
                self._start_checking()  # a function whose first trace fails is of no use
                raise
        else:
            if not self._is_recorded_fit():
                return logs
        self._resume()
        while self._takes:
            take = self._advance()
            take_step(self._reader.changed(take, None, inputs.BATCH, batch))
        self.end()

    def before_call(self, call: Call) -> None:
        if self._can_feed():
            self._feed(inputs.where_is_call(call, stack := Stack()), stack, call)

    def before_tape(self) -> None:
        if self._can_feed():
            self._feed(inputs.where_is_tape(stack := Stack()), stack, None)

    def on_finding(self, finding: Reported) -> None:
        if self._run.is_checking and findings.are_alike(finding.rule, self._finding.rule):
            self._leave_outcome(recurs=True)

    def at_script_end(self) -> None:
        if self._run.is_checking and all(take is not self._failing for take in self._takes):
            self.end()

    def end(self) -> NoReturn:
        """The recorded steps have run. A finding among them ends the replay by itself."""
        self._note_step()
        recorded = self._finding
        self._steps.events.on_replay_end(recorded)
        if recorded.rule == findings.REQUESTED:
            self._end_requested()
        if self._job.edits:
            if why := self._why_unsure():
                say(f"Step {recorded.step} ran without the failure, but a replay cannot tell {why}")
                raise RunEnded(1)
            say(f"The failure is gone: step {recorded.step} now runs without it.")
            raise RunEnded(0)
        self._leave_outcome(recurs=False)
        say(
            f"The failure did not recur at step {recorded.step}, though the code is the same. So a "
            f"replay cannot tell whether a fix works. {self._likely_cause()} The recorded finding, "
            f"at {recorded.file}:{recorded.line}:\n  " + recorded.message.replace("\n", "\n  ")
        )
        self._stop_at_step()
        raise RunEnded(1)

    def _end_requested(self) -> NoReturn:
        """It has no failure to judge."""
        lacks = self._manifest["lacks"]
        if doubt := f"the record lacks {lacks}" if lacks else self._unused:
            say(f"This was not quite the job's own step: {doubt}.")
        if stops.count == self._earlier_stops:
            self._stop_at_step()
        say(f"Step {self._finding.step} has run here, with no failure. The job is not affected.")
        raise RunEnded(0)

    def _stop_at_step(self) -> None:
        if self._scene and self._step:
            before, stack = self._scene
            with before.restored():
                self._show(self._step.as_of(None), self._finding, stack)

    def _why_unsure(self) -> str:
        start, outcomes = "whether your edit has mended it:", self._job.outcomes
        if lacks := self._manifest["lacks"]:
            return f"{start} the record lacks {lacks}. Train again."
        if not all(outcome["recurs"] for outcome in outcomes):
            return f"{start} with no edit it did not recur either. {self._likely_cause()}"
        if self._unused:
            return f"{start} {self._unused}. Train again."
        if not outcomes:
            return (
                f"{start} the recorded code has not yet been seen to fail in a replay. Replay once "
                "without the edit, as after `git stash`, and then again with it."
            )
        return ""

    def _likely_cause(self) -> str:
        if lacks := self._manifest["lacks"]:
            return f"The record lacks {lacks}."
        if self._unused:
            return f"{self._unused[0].upper()}{self._unused[1:]}."
        if (there := self._manifest["hardware"]) != (now := writer.hardware()):
            return f"It was recorded on a {there}, and this {now} rounds otherwise."
        return "It may depend on tf.random, or on Python state outside the loop."

    def _leave_outcome(self, recurs: bool) -> None:
        if not self._job.edits:
            outcome = record.Outcome(recurs=recurs, shift=self._shift or 0)
            file = Path(self._job.output_dir, record.outcome_name(self._manifest))
            file.write_text(json.dumps(outcome), encoding="utf-8")

    @staticmethod
    def _can_feed() -> bool:
        return not here.phase and threading.current_thread() is threading.main_thread()

    def _live(self, number: int) -> int:
        """This run's number for one of the record's sites."""
        return -1 if self._shift is None else number + self._shift

    def _recognise(self, number: int, marks: list[str]) -> None:
        for recorded, known in self._manifest["sites"].items():
            if self._shift is None and known == marks:
                self._shift = number - int(recorded)

    def _note_site(self) -> TrainingSite | None:
        """Of the latest call that has trained."""
        if site := self._steps.history.site:
            self._sites[site.number] = site
            self._recognise(site.number, site.marks)
        return site

    def _is_recorded_fit(self) -> bool:
        site = self._note_site()
        return bool(site and site.number == self._live(self._takes[0]["stage"]))

    def _feed(self, where: Where, stack: Stack, call: Call | None) -> None:
        self._note_site()
        site = self._steps.sites.at(where)
        if not self._takes:
            if site:
                self.end()
        elif self._is_next(site) or self._can_start_cold(where):
            if not self._run.is_checking:
                self._resume()
            self._advance(lambda take: self._inject(take, stack, call))
        elif site and site.age > 100 and not self._run.is_checking:
            say_once("This loop comes before the recorded one, and so it runs to its end.")

    def _inject(self, take: record.Take, stack: Stack, call: Call | None) -> None:
        def given() -> Inputs:
            return (
                {f"arg:{n}": v for n, v in call.named.items()}
                if call
                else inputs.of_block(stack.frames[0])
            )

        own = given() if call or stack.frames else {}
        site = self._sites.get(self._live(take["stage"]))
        inputs.replace(stack, call, functools.partial(self._reader.changed, take, site))
        now = given() if own else {}
        for key, value in own.items() if take is self._failing else ():
            is_batch = any(map(values.shape, tensors.leaves(value)))
            if now.get(key) is value and (is_batch or isinstance(value, tf_private.ITERATORS)):
                name = key.replace("arg:", "argument ").removeprefix("0:")
                self._unused = f"the step took `{name}` from the script, and not from the record"
        for key in (k for k in now if "[" in k and take is self._failing):  # rows of a whole
            if not tensors.are_same(now[key], self._reader.changed(take, site, key, now[key])):
                self._unused = f"the script's `{key[2:].partition('[')[0]}` lacks the recorded rows"
        recorded = any(each["arrays"] for each in take["inputs"].values())
        if take is self._failing and recorded and all(now.get(k) is v for k, v in own.items()):
            self._unused = self._unused or "the step has not taken the recorded batch"

    def _is_next(self, site: TrainingSite | None) -> bool:
        """A loop has first taken one step of its own, which has made all its variables."""
        if not site or site.number != self._live(self._takes[0]["after"]):
            return False
        reached = (self._live(take["stage"]) in self._sites for take in self._takes)
        return self._run.is_checking or all(reached)

    def _can_start_cold(self, where: Where) -> bool:
        """The record begins with a loop's first step, and the loop may have none to spare."""
        take, count = self._takes[0], self._steps.sites.count
        if self._run.is_checking or take["age"] or take["label"] != where[0]:
            return False
        self._recognise(count, self._steps.sites.next_marks(where))
        is_first = self._live(take["stage"]) == count
        return is_first and (take is self._failing or not self._reader.bind([]))

    def _start_checking(self) -> None:
        run = self._run
        run.is_checking, run.from_step, run.curves = True, self._job.from_step, Curves()

    def _resume(self) -> None:
        first, numbers = self._takes[0], {self._live(take["stage"]) for take in self._takes}
        reached = [self._sites[number] for number in numbers & self._sites.keys()]
        if (why := self._reader.bind(reached)) and reached:
            reader.refuse_model(why)
        if self._job.edits and first["label"] == FIT:
            self._begin_epochs(self._failing["epoch"])
        self._reader.restore(first)
        self._steps.history.wants_snapshot = True
        self._start_checking()
        for name, step, value in self._reader.history():
            if step < first["step"]:
                self._run.curves.put(name, step, value)
        self._steps.events.on_replay_start()

    def _begin_epochs(self, last: int) -> None:
        """So that an edited schedule sets the rate, and the record does not."""
        assert current.given
        callbacks = tf.nest.flatten(list(current.given.arguments.get("callbacks") or ()))
        with here.set(turn=None):
            for epoch in range(current.given.epoch + 1, last + 1):
                for callback in callbacks:
                    callback.on_epoch_begin(epoch, {})
        log = self._steps.history.log
        self._reader.scripts_own = set(log.written) if log else set()

    def _advance(self, inject: Callable[[record.Take], None] = lambda _: None) -> record.Take:
        self._note_step()
        take = self._takes.pop(0)
        with here.set(turn=None):
            self._reader.repeat_writes(take)
        self._steps.counter.go_to(take["step"])
        inject(take)
        if take is self._failing:
            self._steps.history.wants_snapshot, self._earlier_stops = True, stops.count
            is_requested = self._finding.rule == findings.REQUESTED
            if self._run.mode.debugger and (is_requested or not self._job.edits):
                self._scene = Snapshot(self._reader.resources), places.current()
        return take

    def _note_step(self) -> None:
        if self._scene and not self._step:
            self._step = self._steps.counter.latest
