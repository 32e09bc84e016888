"""An error that has ended the script, and what an eager run of its step shows."""

from __future__ import annotations

import functools
import re

from ...debugger import failures
from ...findings.finding import Finding
from ...history.step_log import SavedStep
from ...model import places
from ...model.run import Run
from ...protocol import diagnostics
from ...rerun import rerun
from ...rerun.op_log import OpLog
from ...sources.step import Failure

LONGEST_MESSAGE = 300
SEARCH_SECONDS = 3  # to go back to a step, in a run that only records: it may be paid for
Stack = list[places.Place]


class FailedStep:
    def __init__(self, run: Run, error: BaseException, failure: Failure | None) -> None:
        """With no failure, the error came from no step."""
        self._run, self.error, self.failure = run, error, failure
        self.step = failure.step if failure else None
        self._saved = self.step.save() if self.step else None
        self.outer = failures.user_stack(error)

    @functools.cached_property
    def log(self) -> OpLog:
        assert self.step
        if self.step.call or not self.step.op_log:
            self.step.op_log = OpLog(self.step.batch)
        return self.step.op_log

    @functools.cached_property
    def origin(self) -> BaseException:
        """As raised in the user's code."""
        step, found = self.step, None
        if step and step.call and self.failure and not self.failure.is_after_call:
            is_near = is_worth_going_back(self._run, self._saved)
            with step.rewound_if_possible(self._saved, is_near):
                found = rerun.error_of(step.call, self.log)
        return failures.unwrapped(found or self.error)

    @property
    def stack(self) -> Stack:
        return joined(failures.user_stack(self.origin), self.outer)

    def unexplained(self) -> Finding:
        return Finding("The step failed", diagnostics.describe(self.origin), self.stack, "error")

    def complete(self, finding: Finding) -> None:
        finding.saved = None if finding.step else self._saved
        finding.step = finding.step or self.step
        finding.error = finding.error or self.origin
        finding.stack = finding.stack or self.stack


def is_worth_going_back(run: Run, saved: SavedStep | None) -> bool:
    if run.mode.reruns or not saved:
        return True
    return saved.seconds <= SEARCH_SECONDS and not (saved.gap or saved.logged.problem)


def joined(inner: Stack, outer: Stack) -> Stack:
    known = {place.frame for place in inner}
    return inner + [place for place in outer if place.frame not in known]


def gist(error: BaseException) -> str:
    """TensorFlow's own sentence, without the nodes and the stacks around it."""
    text = re.sub(diagnostics.COLOURS, "", getattr(error, "message", "") or str(error))
    text = re.sub(r"\{\{.*?\}\}|\[\[.*?\]\]|\[Op:.*?\]( name: *\S*)?", "", text)
    noise = "Graph execution|Detected at|File |Exception encountered|Node:|in user code"
    lines = (line for line in text.splitlines() if line.strip() and not line.startswith("    "))
    found = next((line.strip() for line in lines if not re.match(noise, line.strip())), "")
    return found[:LONGEST_MESSAGE].rstrip(". ") + "."
