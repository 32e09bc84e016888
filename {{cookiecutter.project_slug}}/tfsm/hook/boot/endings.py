"""What follows the script: a check's status, a replay's verdict, and a job's failure reason."""

from __future__ import annotations

import sys
from pathlib import Path

from ..debugger import failures
from ..protocol import diagnostics, findings, record, secrets, state
from ..protocol.console import say
from ..protocol.job import Job
from . import imports

REASON_LENGTH = 1024  # SageMaker keeps that many characters


def gate(job: Job) -> int:
    """The status of a script that has succeeded. A check must not pass by seeing nothing."""
    if job.check and (count := len(state.findings)):
        say(f"--check fails with {count} finding{'s' * (count > 1)}: see {findings.FILE}.")
        return 1
    if any(job.fails_at(finding.rule) for finding in state.findings):  # on another thread
        return 1
    if job.on_nan != "fail" or state.step_number or job.replay:
        return 0
    why = "no fit(), GradientTape, Session or tf.function trained a weight in this process"
    if "tensorflow" in sys.modules and not state.steps_are_watched:
        why = "the guard could not be installed with these library versions"
    flag = "--check" if job.check else "--stop-on-nan"
    say(f"{flag} watched no training step, so the run fails: {why}.")
    return 1


def judge_replay(job: Job, status: int) -> int:
    """For one that has not run its recorded steps to their end."""
    recorded = record.read(job.replay)["finding"]
    if not (state.has_resumed and status):
        how = "failed" if status else "ended"
        say(
            f"The script {how} before it came to the recorded step {recorded['step']}, so nothing "
            "was checked. It must reach the same fit() or loop, with data for two steps."
        )
    elif not state.findings:
        say("The recorded step runs, but the script then fails, as shown above.")
    elif (now := state.findings[-1]).rule != recorded["rule"] and not (
        {now.rule, recorded["rule"]} <= {*findings.FAILING}
    ):
        say(f"The recorded steps now fail in another way: {now.headline}")
    else:
        limit = (
            " The weights, the batch and a rate that training has changed come from the record, "
            "so a fix to the data or to earlier steps cannot show here."
        )
        say(f"The failure is still there: {now.headline}{limit * bool(job.edits)}")
    return 1


def write_reason(job: Job, error: BaseException | None) -> None:
    """The latest finding first. What the script has written there itself follows."""
    lines = [f"{each.headline} {each.details}".strip() for each in reversed(state.findings)]
    is_explained = state.findings and state.findings[-1].rule not in findings.OF_NAN
    if broken := error and imports.broken_tensorflow(error):
        lines.append(broken)
    elif error and not is_explained:
        said = getattr(error, "message", None) or error
        lines.append(f"{type(error).__name__}: {_shortened(job, str(said))}")
        for place in failures.user_stack(failures.unwrapped(error))[:1]:
            lines.append(f"At {state.in_project(place.file)}:{place.line}.")
    _write(job, lines)


def write_missing_reason(job: Job, how: str, last_lines: str) -> None:
    """For an end of which the script's process has left no word."""
    file = Path(job.output_dir, "failure")
    if not (file.exists() and file.stat().st_size):
        _write(job, [how, _shortened(job, last_lines)])


def _shortened(job: Job, text: str) -> str:
    """Masked first, as the cut may go through a secret. Keras puts the cause last."""
    return _masked(job, text)[-REASON_LENGTH // 2 :].strip()


def _masked(job: Job, text: str) -> str:
    return secrets.masked(text, secrets.named(job.hyperparameters, job.arguments))


def _write(job: Job, lines: list[str]) -> None:
    file = Path(job.output_dir, "failure")
    with diagnostics.swallowed("write the reason for the failure", OSError):
        lines += [file.read_text(encoding="utf-8", errors="replace")] if file.exists() else []
        if text := _masked(job, "\n".join(lines)).strip():
            file.write_text(text, encoding="utf-8", errors="replace")
