"""Tell the user of a finding, once: in the console, the run's folder, a record and a stop."""

from __future__ import annotations

import linecache
import os
import threading
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from ..debugger import failures, stops
from ..history import writer
from ..model import places, user_code
from ..model.run import Run, RunEnded
from ..model.threads import here
from ..model.values import Unknown
from ..protocol import diagnostics, findings
from ..protocol.console import say
from ..protocol.findings import TURN_OFF, Reported
from ..protocol.job import CODE
from ..protocol.record import Record
from ..sources.step import Step, current
from . import view
from .finding import Finding
from .report_data import ReportData

NAN_REPORT = "nan-report.txt"
HANGING = "the script hangs"


class Reporter:
    def __init__(self, run: Run) -> None:
        self._run, self._mode, self._lock = run, run.mode, threading.Lock()
        self._records, self._data = writer.Records(run), ReportData(run)
        self._told: set[tuple[object, ...]] = set()
        self._provisional: dict[Finding, tuple[Reported, Record | None]] = {}
        self.on_finding: Callable[[Reported], None] = lambda _: None

    def report(self, finding: Finding) -> Reported | None:
        """Unless its rule is off, or it has been reported on that line."""
        finding.stack = finding.stack or places.current()
        if finding.rule not in self._mode.rules:
            return None
        if finding.is_note:
            return self._note(finding)
        if not (self._mode.examines or finding.rule in findings.OF_EVERY_RUN):
            return self._mention(finding)
        with self._lock:
            if finding.key in self._told and not finding.is_symptom:
                return None
            self._told.add(finding.key)
        if finding.is_symptom:
            follows = (
                f"{finding.damage} {self._when(finding)}, which follows from the finding above."
            )
            say(f"{follows} {self._command(finding, self._describe(finding))}".strip())
            return None
        with finding.scene() if finding.scene else nullcontext():
            reported = self._tell(finding)
        is_hang = finding.rule in findings.HANGS and self._run.job.check
        if (is_hang or finding.rule in self._mode.fatal) and not finding.error:
            raise RunEnded
        return reported

    def report_error(self, finding: Finding, is_told: bool) -> str:
        """Of one that has ended the script. Give the first line of what was said."""
        described = self._describe(finding)
        if command := self._command(finding, described):
            self._run.closing_lines.append(f"Step {described.step} is recorded. {command}")
        finding.saved = None
        if is_told and (reported := self.report(finding)):
            return reported.message.splitlines()[0]
        self._run.findings += [described] * bool(command)  # for a job's failure reason
        return ""

    def finish(self) -> None:
        """Once the script has ended, and has written all its files."""
        for written in list(self._records.kept):
            with diagnostics.swallowed("amend a record", OSError):
                self._records.amend(written)

    def _note(self, finding: Finding) -> Reported | None:
        with self._lock:
            is_new = (key := ("note", *finding.key)) not in self._told
            self._told.add(key)
        if not (is_new or finding.is_repeated):
            return None
        reported = self._describe(finding)
        say(f"Note: {_with_source(reported, finding.stack)}")
        if is_new:
            self._run.notes.append(reported)
            with diagnostics.swallowed("keep a note", Exception):
                self._data.add(reported, finding.stack, is_note=True)
        return reported

    def _mention(self, finding: Finding) -> Reported:
        """In one line, for a run that only records."""
        with finding.scene() if finding.scene else nullcontext():
            reported = self._describe(finding)
        if finding.replaces:
            earlier, written = self._provisional.pop(finding.replaces)
            self._run.findings[self._run.findings.index(earlier)] = reported
            if written:
                with diagnostics.swallowed("amend a record", OSError):
                    self._records.amend(written, reported)
        else:
            self._run.findings.append(reported)
            written = self._record(finding, reported)
        if finding.is_provisional:
            self._provisional[finding] = reported, written
        start = f"{finding.damage} {self._when(finding)}." if finding.is_provisional else ""
        is_kept = written and written in self._records.kept
        command = self._records.command(written) if written and is_kept else ""
        words = start or reported.headline, reported.details * (not finding.has_origin), command
        say(" ".join(filter(None, words)))
        return reported

    def _tell(self, finding: Finding) -> Reported:
        reported, stack = self._describe(finding), finding.stack
        self._run.findings.append(reported)
        self.on_finding(reported)
        if command := self._command(finding, reported):
            say(f"Step {reported.step} is recorded. {command}")
        say(text := _with_source(reported, stack))
        if finding.rule in findings.OF_NAN:
            file = Path(self._run.job.output_dir, NAN_REPORT)
            with diagnostics.swallowed("write the NaN's report", OSError):
                file.write_text(text.partition(f"\n  {TURN_OFF}")[0] + "\n", encoding="utf-8")
        with current.set(shown=finding.step or current.shown), view.current.set(finding=reported):
            with diagnostics.swallowed("gather the report's data", Exception):
                self._data.add(reported, stack)
            if finding.error:
                failures.stop_for(finding.error, stack)
            elif finding.rule in findings.HANGS:
                if self._mode.examines and self._mode.debugger:
                    _stop_beside(self._run, reported, stack)
            else:
                stop_at(finding.step, reported, stack)
        return reported

    def _describe(self, finding: Finding) -> Reported:
        stack, job = finding.stack, self._run.job
        file, line = (user_code.in_project(stack[0].file), stack[0].line) if stack else ("", 0)
        lasts = finding.is_note or finding.rule in findings.HANGS
        when = "" if lasts else f" {self._when(finding)}"
        lines = [f"{finding.damage}{when}. {finding.cause}".strip()]
        lines += [f"Symptom: {symptom}" for symptom in finding.symptoms]
        lines += filter(None, [finding.fix])
        is_asked_for = job.stop_on_nan and finding.rule in findings.OF_NAN
        if not (job.replay or is_asked_for or finding.is_note):
            lines.append(f'{TURN_OFF} set rules_off = ["{finding.rule}"] in tfsm.toml.')
        message = "\n".join(lines)
        for place, folder in job.originals.items() if job.source != CODE else ():
            message = message.replace(place + os.sep, folder + os.sep)  # the copy will be gone
        return Reported(finding.rule, self._number(finding), file, line, message)

    def _number(self, finding: Finding) -> int:
        return finding.step.number if finding.step else self._run.step

    def _when(self, finding: Finding) -> str:
        return f"at step {number}" if (number := self._number(finding)) else "before any step"

    def _command(self, finding: Finding, reported: Reported) -> str:
        written = self._record(finding, reported)
        return self._records.command(written) if written else ""

    def _record(self, finding: Finding, reported: Reported) -> Record | None:
        if not (self._run.recorder.is_on and finding.saved):
            return None
        try:
            return self._records.save(finding.saved, reported)
        except writer.Impossible as why:
            say(
                f"Step {reported.step} could not be recorded: {why}. "
                "The run goes on as it would have."
            )
            return None


def _with_source(reported: Reported, stack: list[places.Place]) -> str:
    first, *rest = reported.message.splitlines()
    where = [f"{at}\n    {linecache.getline(at.file, at.line).strip()}" for at in stack[:1]]
    return "\n  ".join([first, *where, *rest])


def _stop_beside(run: Run, finding: Reported, stack: list[places.Place]) -> None:
    """A thread that hangs never comes to a line at which it could stop, so another stands in."""
    step = Step(run.step, None, Unknown(HANGING), unknown=HANGING)
    name = "The script (hanging)"
    threading.Thread(target=stop_at, args=(step, finding, stack), name=name, daemon=True).start()


def stop_at(step: Step | None, finding: Reported, stack: list[places.Place]) -> None:
    is_in_step = here.in_step or bool(step and not step.unknown)
    with (
        current.set(shown=step or current.shown),
        view.current.set(finding=finding),
        here.set(in_step=is_in_step),
    ):
        stops.stop_at(stack)
