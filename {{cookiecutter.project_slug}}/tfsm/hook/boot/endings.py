"""What follows the script: a check's status, a replay's verdict, and a job's failure reason."""

from __future__ import annotations

import sys
from pathlib import Path

from ..shared import diagnostics, findings, record, secrets, state
from ..shared.console import say
from ..shared.job import Job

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
    file = Path(job.output_dir, "failure")
    lines = [f"{each.headline} {each.details}".strip() for each in reversed(state.findings)]
    is_explained = state.findings and state.findings[-1].rule not in findings.OF_NAN
    if error and not is_explained:
        said = getattr(error, "message", None) or error
        lines.append(f"{type(error).__name__}: {str(said)[-REASON_LENGTH // 2 :].strip()}")
    with diagnostics.swallowed("write the reason for the failure", OSError):
        lines += [file.read_text(encoding="utf-8", errors="replace")] if file.exists() else []
        known = secrets.named(job.hyperparameters, job.arguments)
        if text := secrets.masked("\n".join(lines), known):
            file.write_text(text, encoding="utf-8", errors="replace")
