"""Tell the user of a finding, once: in the console, the run's folder, a record and a stop."""

from __future__ import annotations

import linecache
import os
import threading

from ..checks.facts import Finding
from ..debugger import failures, places, stops
from ..history import writer
from ..protocol import diagnostics, findings, state
from ..protocol.console import say
from ..protocol.findings import TURN_OFF, Reported
from . import dossier

NAN_REPORT = "nan-report.txt"

_lock = threading.Lock()


def report(finding: Finding, step: int, error: BaseException | None = None) -> Reported | None:
    """Unless its rule is off, or it has been reported. `error` is one that ends the script."""
    stack, reported = finding.stack or places.current(), describe(finding, step)
    file, line = reported.file, reported.line
    with _lock:
        known = ((each.rule, each.file, each.line) for each in state.findings)
        if (finding.rule, file, line) in known or not state.job.applies(finding.rule):
            return None
        state.findings.append(reported)
    is_quiet = state.job.only_records  # read first: a record that fails turns it off
    command = record(reported) if finding.rule in findings.OF_A_RECORD else ""
    if is_quiet:
        say(f"{reported.headline} {command}".strip())
        return reported
    if command:
        say(f"Step {step} is recorded. {command}")
    first, *rest = reported.message.splitlines()
    where = [f"{place}\n    {linecache.getline(place.file, line).strip()}" for place in stack[:1]]
    say("\n  ".join([first, *where, *rest]))
    with state.setting(evidence=None, finding=reported):
        if finding.rule in findings.OF_NAN:
            with open(os.path.join(state.job.output_dir, NAN_REPORT), "w", encoding="utf-8") as out:
                advice = [line for line in rest if not line.startswith(TURN_OFF)]
                out.write("\n  ".join([first, *where[: len(finding.stack)], *advice]) + "\n")
        with diagnostics.swallowed("write a finding's notes", Exception):
            dossier.write(reported, stack)
        if error:
            failures.stop_for(error, stack)
        else:
            stops.stop_at(stack)
    if state.job.fails_at(finding.rule) and not error:
        raise state.NanFound
    return reported


def describe(finding: Finding, step: int) -> Reported:
    stack = finding.stack or places.current()
    file, line = (state.in_project(stack[0].file), stack[0].line) if stack else ("", 0)
    return Reported(finding.rule, step, file, line, _message(finding, step))


def record(reported: Reported) -> str:
    """Save the step that is shown. Give the sentence that says how to open it, if it worked."""
    shown = state.here.shown
    if not (state.job.record and shown and not shown.inference and reported.step):
        return ""
    failed = f"Step {reported.step} could not be recorded"
    try:
        if not (shown.take and shown.take.stage):
            raise writer.Impossible("only fit() and tape loops on the main thread can be")
        with state.setting(evidence=None, muted=True):
            return writer.save(shown.take, reported)
    except writer.Impossible as why:
        state.stop_recording(f"{failed}: {why}")
    except Exception as error:
        diagnostics.note("Could not write a record", error)
        state.stop_recording(f"{failed}: {getattr(error, 'strerror', None) or repr(error)}")
    return ""


def _message(finding: Finding, step: int) -> str:
    when = f"at step {step}" if step else "before any step"
    lines = [f"{finding.damage} {when}. {finding.cause}"]
    lines += [f"Symptom: {symptom}" for symptom in finding.symptoms]
    lines += filter(None, [finding.fix])
    if not (state.job.replay or state.job.stop_on_nan and finding.rule in findings.OF_NAN):
        lines.append(f'{TURN_OFF} set rules_off = ["{finding.rule}"] in tfsm.toml.')
    return "\n".join(lines)
