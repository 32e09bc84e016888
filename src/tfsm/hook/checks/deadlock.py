"""Training waits for a lock or a queue, and no thread is left that could release or fill it."""

from __future__ import annotations

import ast
import signal
import sys
import threading
from types import FrameType

from ..findings.finding import Finding
from ..model import places, user_code
from ..model.run import Run
from ..monitor import stacks
from ..monitor.sample import Sample
from ..monitor.stacks import Stack
from ..protocol.status import INPUT
from ..sources import loops
from .check import Check, Results
from .evidence import dead_threads

LOCKS = type(threading.Lock()), type(threading.RLock())
# The classes that only a Python thread of this process can wake.
KINDS = {
    **dict.fromkeys(["Queue", "LifoQueue", "PriorityQueue"], "queue"),
    **dict.fromkeys(["Semaphore", "BoundedSemaphore"], "semaphore"),
    **{name: name.lower() for name in ("Event", "Condition", "Barrier")},
}
LOCK, THREAD = "lock", "thread"
STEADY_TICKS = 3
OUTSIDE = ("selectors.py", "socket.py", "ssl.py", "subprocess.py", "connection.py", "fork.py")
FIXES = {
    LOCK: "Release it on every path, as `with lock:` does, and take locks in one order.",
    "queue": "Have the other side send an end mark or its error, or wait with a timeout.",
}


class Deadlock(Check):
    rule, needs_all_rules = "deadlock", False

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._seen: object = None
        self._ticks = 0  # for which the same threads have waited on the same lines

    def on_tick(self, sample: Sample) -> Results:
        waits = _waits(sample) if sample.is_stalled and self._ticks <= STEADY_TICKS else []
        seen = [(stack.thread, stack.users) for stack, _ in waits]
        is_told = sample.is_stalled and self._ticks > STEADY_TICKS
        self._ticks = self._ticks + 1 if is_told or (waits and seen == self._seen) else 0
        self._seen = seen
        if self._ticks != STEADY_TICKS:
            return
        stack, kind = min(waits, key=lambda pair: (pair[1] != LOCK, not pair[0].loads))
        verb = "releases" if kind in (LOCK, "semaphore") else "wakes"
        cause = f"This line waits for a {kind}, and no thread is left that {verb} it."
        damage, line = "The script is deadlocked", stack.places()
        fix = FIXES.get(
            kind, "Wait with a timeout, and see that every path wakes the waiting thread."
        )
        for death in list(dead_threads.latest)[-1:]:
            damage, line = "Training waits for a thread that is gone", [death.place]
            cause = f"{death} So {stack.users[0]} waits for a {kind} for ever."
            fix = "Fix that error, and pass such errors on to the thread that waits."
        yield Finding(damage, "\n".join([cause, *sample.described()]), line, self.rule, fix)


def _waits(sample: Sample) -> list[tuple[Stack, str]]:
    """The threads that wait on something of the script's own. None, if any might go on."""
    if _can_be_woken():
        return []
    found, innermost = [], sys._current_frames()  # once, as it goes through all threads
    for stack in sample.threads:
        frames = list(places.outward(innermost.get(stack.thread)))
        if (kind := frames and _awaited(frames)) and kind != THREAD:
            found.append((stack, kind))
        elif not (kind or _is_idle(stack, sample)):
            return []
    is_chained = sample.activity != INPUT or any(s is sample.stack or s.loads for s, _ in found)
    if any("concurrent" in frame.file for frame in sample.stack.frames):  # C code may set a future
        is_chained = any("concurrent" in frame.file for s, _ in found for frame in s.frames)
    return found if is_chained else []


def _is_idle(stack: Stack, sample: Sample) -> bool:
    """It waits for a batch, or it is a library's and waits for work."""
    if stack is sample.stack or stack.users:
        return stack is sample.stack and stack.pulls
    is_keras = any(f.function in ("_run", "get") and "keras" in f.file for f in stack.frames)
    is_pool = any(frame.function == "_handle_workers" for frame in stack.frames)
    is_local = stack.frames and not stack.frames[0].file.endswith(OUTSIDE)
    return bool(is_keras or is_pool or (is_local and stack.labels[0] == stacks.WAITS))


def _can_be_woken() -> bool:
    """By a timer, a signal or another process."""
    has_timer = any(isinstance(each, threading.Timer) for each in threading.enumerate())
    has_alarm = hasattr(signal, "getitimer") and any(signal.getitimer(signal.ITIMER_REAL))
    children = getattr(sys.modules.get("multiprocessing.process"), "_children", ())
    return bool(has_timer or has_alarm or children)


def _awaited(frames: list[FrameType]) -> str:
    """What a line of the user's waits for with no time limit, if it does."""
    depth = next(
        (n for n, f in enumerate(frames) if user_code.is_users(f.f_code.co_filename)), None
    )
    if depth == 0:
        return LOCK * _takes_a_held_lock(frames[0])
    called = [f for f in frames[:depth] if not user_code.is_ours(f.f_code.co_filename)]
    if not called or frames[0].f_code.co_filename != threading.__file__:
        return ""
    names = [places.read_locals(frame, ["self", "timeout"]) for frame in called]
    if any(each.get("timeout") not in (None, -1) for each in names):
        return ""
    if depth is None:  # the main thread, once the script's last line has run
        return THREAD * any(frame.f_code.co_name == "_shutdown" for frame in called)
    kinds = (
        kind
        for kind in type(names[-1].get("self")).__mro__
        if kind.__module__ in ("queue", "threading")
    )
    waits_for_a_thread = any(
        "concurrent" in f.f_code.co_filename or f.f_code.co_name == "join" for f in called
    )
    return next(
        (KINDS[k.__name__] for k in kinds if k.__name__ in KINDS), THREAD * waits_for_a_thread
    )


def _takes_a_held_lock(frame: FrameType) -> bool:
    taken: list[ast.AST] = []
    for statement in loops.enclosing(frame.f_code.co_filename, frame.f_lineno)[:1]:
        if isinstance(statement, ast.With) and frame.f_lineno < statement.body[0].lineno:
            taken += [item.context_expr for item in statement.items]
        call = getattr(statement, "value", None)
        if isinstance(call, ast.Call) and ast.unparse(call).endswith(".acquire()"):
            taken.append(vars(call.func)["value"])
    locks = [loops.value_of(node, frame) for node in taken]
    # Or else it may hold one, and be opening a file.
    are_locks = all(isinstance(lock, LOCKS) for lock in locks)
    return are_locks and any(repr(lock).startswith("<locked") for lock in locks)
