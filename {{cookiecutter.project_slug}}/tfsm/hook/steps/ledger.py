"""Tell the user of a finding, once: in the console, in the run's folder, and with a stop."""

from __future__ import annotations

import linecache
import os
import posixpath
import threading
from pathlib import PurePath

from ..debugger import failures, places, stops
from ..rules.facts import Finding
from ..shared import diagnostics, findings, state
from ..shared.console import say
from ..shared.findings import Reported
from . import dossier

NAN_REPORT = "nan-report.txt"
TURN_OFF = "To turn this rule off,"

_lock = threading.Lock()


def report(finding: Finding, step: int, error: BaseException | None = None) -> Reported | None:
    """Unless its rule is off, or it has been reported. `error` is one that ends the script."""
    stack = finding.stack or places.current()
    file, line = (_in_project(stack[0].file), stack[0].line) if stack else ("", 0)
    reported = Reported(finding.rule, step, file, line, _message(finding, step))
    with _lock:
        known = ((each.rule, each.file, each.line) for each in state.findings)
        if (finding.rule, file, line) in known or not state.job.applies(finding.rule):
            return None
        state.findings.append(reported)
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
    if state.job.fails_at(finding.rule):
        raise state.NanFound
    return reported


def _message(finding: Finding, step: int) -> str:
    when = f"at step {step}" if step else "before any step"
    lines = [f"{finding.damage} {when}. {finding.cause}"]
    lines += [f"Symptom: {symptom}" for symptom in finding.symptoms]
    lines += filter(None, [finding.fix])
    if not (state.job.stop_on_nan and finding.rule in findings.OF_NAN):
        lines.append(f'{TURN_OFF} set rules_off = ["{finding.rule}"] in tfsm.toml.')
    return "\n".join(lines)


def _in_project(file: str) -> str:
    job, path = state.job, PurePath(os.path.realpath(file))
    for folder, home in zip(job.folders, job.homes or ["."]):
        if path.is_relative_to(root := os.path.realpath(folder)):
            return posixpath.normpath(f"{home}/{path.relative_to(root).as_posix()}")
    return path.as_posix()
