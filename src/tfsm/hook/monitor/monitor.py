"""The thread that samples the script, writes its status, and takes requests. It only reads."""

from __future__ import annotations

import math
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path

from ..adapters import pydevd_private
from ..model import user_code
from ..model.run import Failsafe, Run, RunEnded
from ..protocol import status, threads, timeouts
from ..protocol.diagnostics import swallowed
from ..protocol.status import CHECKS, INPUT, PREDICTION, REST, STEPS, Status
from ..sources import loops
from . import stacks
from .sample import Sample
from .stacks import Stack
from .timeline import Timeline

SAMPLE_SECONDS = 0.05
# Beyond these it samples less often, but at least at each tick.
TIME_SHARE, EXAMINING_SHARE = 0.0075, 0.025
CREDIT_SECONDS = 4  # of that share, for its first looks at each function
TICK_SECONDS = 0.5
USUAL_STEPS = 20
QUIET = 0.1  # of one processor
RECENT_LOSSES = 10
LEAP = 50 * 10**6  # bytes more, after which the script may not live to the next tick


class Monitor:
    def __init__(self, run: Run, end_script: Callable[[], object]) -> None:
        """`end_script` is for a finding of this thread's that ends the run."""
        self._run, self._clock, self._end_script = run, run.clock, end_script
        self._memory, self._folder = run.memory, Path(run.job.output_dir)
        self.status = Status(os.environ["SM_CURRENT_HOST"])
        self.on_sample: Callable[[Sample], None] = lambda _: None
        self.on_tick: Callable[[Sample], None] = lambda _: None
        self._timeline, self._failsafe = Timeline(), Failsafe("The monitor")
        self._ended, self._lock = threading.Event(), threading.Lock()
        self._sampled_at, self._ticked_at = time.monotonic(), -math.inf
        self._processor_time, self._is_quiet = time.process_time(), False
        self._lines: list[stacks.Frame] = []  # the user's, with the time since when
        self._lines_since = 0.0
        self._patience = timeouts.seconds("stall")
        self._is_default = not timeouts.overrides("stall")
        self._requests = {
            kind: status.request_file(self._folder, self.status.host, kind)
            for kind in (status.STATUS, status.RECORD)
        }

    def start(self) -> None:
        threads.hide_from(user_code.is_users)
        self._write()  # so that a Stop knows whom to ask
        threads.start_unseen(self._watch)

    def stop(self) -> None:
        """It leaves the last state."""
        if not self._ended.is_set():
            self._ended.set()
            with self._lock, self._failsafe:
                self._timeline.note_memory(used := self._memory.used())
                self._describe_progress(used)
                self.status.has_ended, self.status.is_stalled = True, False
                self._write()

    def time_split(self) -> str:
        with self._lock:
            self.status.timeline = self._timeline.rows()
        return self.status.time_split()

    def _watch(self) -> None:
        pause, share = SAMPLE_SECONDS, EXAMINING_SHARE if self._run.mode.examines else TIME_SHARE
        paid_until, spent = time.monotonic() - CREDIT_SECONDS, time.thread_time()
        while not self._ended.wait(pause) and self._failsafe.is_on:
            try:
                with self._failsafe:
                    self._look()
            except RunEnded:
                self._end_script()
            now, earlier, spent = time.monotonic(), spent, time.thread_time()
            paid_until = max(paid_until, now - CREDIT_SECONDS) + (spent - earlier) / share
            paid_until = min(paid_until, now + TICK_SECONDS)
            pause = max(paid_until - now, SAMPLE_SECONDS)

    def _look(self) -> None:
        with self._lock:
            if self._ended.is_set():
                return
            sample, used = self._sample(), self._memory.used()
            self._timeline.note_memory(used)
            is_asked = self._requests[status.STATUS].exists()
            is_tick = self._sampled_at - self._ticked_at >= TICK_SECONDS
            if is_tick:
                self._tick()
            if is_tick or is_asked or used > self.status.memory + LEAP:
                self._describe_progress(used)
                self._describe_place(sample, has_all_threads=is_asked or sample.idle > TICK_SECONDS)
                self._write()
            if is_asked:
                self._requests[status.STATUS].unlink(missing_ok=True)
        if not self.status.is_held:
            self.on_sample(sample)
            if is_tick:
                self.on_tick(sample)

    def _sample(self) -> Sample:
        clock, main = self._clock, threading.main_thread().ident or 0
        stack = stacks.of_thread(clock.thread) or stacks.of_thread(main) or Stack(main, [])
        activity, now = stack.activity(clock.activity), time.monotonic()
        if clock.began is None and activity == PREDICTION and PREDICTION not in stack.labels:
            activity = REST  # a model is being built
        seconds, self._sampled_at = now - self._sampled_at, now
        self.status.is_held = pydevd_private.holds_a_thread()
        if self.status.is_held or activity == CHECKS:
            clock.left_out += seconds
        self._timeline.add(activity, 0 if self.status.is_held else seconds)
        patience = max(self._patience, USUAL_STEPS * clock.usual_step() * self._is_default)
        idle = self._idle(stack, activity)
        return Sample(stack, activity, seconds, idle, patience, self._is_quiet)

    def _idle(self, stack: Stack, activity: str) -> float:
        clock = self._clock
        if clock.began is not None or clock.last_step is not None:
            return clock.now() - max(clock.began or -math.inf, clock.last_step or -math.inf)
        if stack.users != self._lines:
            self._lines, self._lines_since = stack.users, clock.now()
        if (waited := clock.now() - self._lines_since) < self._patience:
            return 0
        if INPUT in stack.labels or activity == STEPS:
            return waited
        frames = stack.live_frames()  # a loop of the user's may wait for its first batch
        return waited * bool(frames and loops.position(loops.Stack(frames[0])).trains)

    def _tick(self) -> None:
        spent = time.process_time() - self._processor_time
        self._is_quiet = spent < QUIET * min(self._sampled_at - self._ticked_at, 1)
        self._ticked_at, self._processor_time = self._sampled_at, self._processor_time + spent
        if self._requests[status.RECORD].exists():
            can_record = self._run.recorder.is_on
            self._run.request.begin("" if can_record else "recording is off in that run")
            self.status.refusal = self._run.request.refusal
            self._write()  # whoever asks must not read an earlier refusal
            self._requests[status.RECORD].unlink(missing_ok=True)

    def _describe_progress(self, used: int) -> None:
        run, clock, now = self._run, self._clock, self.status
        losses = run.curves.latest("loss", RECENT_LOSSES)
        now.step, now.loss = run.step, sum(losses) / len(losses) if losses else None
        now.training_lines = [line for _, line in clock.lines]
        now.speed, now.refusal = clock.speed(), run.request.refusal
        now.step_age = None if clock.last_step is None else max(clock.now() - clock.last_step, 0)
        now.memory, now.room = used, self._memory.room()
        now.timeline = self._timeline.rows()

    def _describe_place(self, sample: Sample, has_all_threads: bool) -> None:
        now, stack = self.status, sample.awaited if has_all_threads else sample.stack
        now.activity, now.is_stalled = sample.activity, sample.is_stalled
        now.line = next(map(str, stack.users), now.line if sample.stack.frames else "")
        now.threads = sample.described() if has_all_threads else stacks.described([stack], False)
        now.is_past_training = sample.is_stalled and not self._is_training(sample.stack)

    def _is_training(self, stack: Stack) -> bool:
        lines = [(frame.file, frame.line) for frame in stack.users]
        is_in_loop = not set(loops.around(lines)).isdisjoint(loops.around(self._clock.lines))
        return is_in_loop or stacks.FIT in stack.labels

    def _write(self) -> None:
        self.status.time = time.time()
        with swallowed("write the status", OSError):  # Windows refuses while someone reads it
            status.write(self._folder, self.status)
