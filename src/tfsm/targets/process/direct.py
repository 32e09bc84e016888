"""Run the job in this process, under whichever debugger started it."""

import dataclasses
import os
import sys
import threading
import time
from pathlib import Path

from tfsm.common import interrupts
from tfsm.common.errors import UsageError
from tfsm.hook.adapters import pydevd_private
from tfsm.hook.boot import contract, runner
from tfsm.hook.protocol import threads, timeouts
from tfsm.hook.protocol.console import say
from tfsm.hook.protocol.diagnostics import swallowed
from tfsm.hook.protocol.options import Options
from tfsm.project import checkpoints, job_secrets, runs
from tfsm.project.schema import Settings
from tfsm.report import notes
from tfsm.targets import description, outcome, saving
from tfsm.targets.process import scratch, startup, strays, tee


def run(settings: Settings, options: Options) -> int:
    if settings.instances > 1:
        raise UsageError("Several instances need containers. Use --target container.")
    startup.prepare(settings)
    debugged = options.debug and pydevd_private.is_loaded()
    if options.debug and not debugged:
        say('No debugger started this process. Click Debug on "Debug without Docker" to get one.')
    os.environ.update(job_secrets.of_local_run(settings))
    channels = description.local_channels(settings)
    runs.sweep(settings.project)

    with runs.Run.create(settings.project) as run:
        checkpoints.prepare(settings, run, options.resume)
        saved = checkpoints.folder(settings, run)
        job = dataclasses.replace(
            description.describe(settings, options),
            name=run.name,
            source=str(settings.source),
            libraries=[(path.name, str(path)) for path in settings.libraries],
            channels=channels,
            checkpoints=str(saved),
            input_dir=str(run.scratch / "input"),
            output_dir=str(run.output),
            model_dir=str(run.output / "model"),
            replay=options.replay,
            debugger="ide" if debugged else "",
        )
        contract.write_input_folder(job, "local_gpu" if settings.gpu else "local_cpu")
        # The script must not import what a container would not have.
        sys.path[:] = [e for e in sys.path if Path(e).resolve() != settings.project.resolve()]
        ended = threading.Event()
        threads.start_unseen(lambda: _enforce_stop(ended, saved))
        with (
            notes.followed(run.output, options),
            strays.named(settings),
            tee.logged_to(run.output / runs.LOG),
            scratch.copied(job, settings, run.scratch) as job,
            interrupts.passed_to_script(),
        ):
            try:
                status = runner.run(job)
            finally:
                ended.set()
    if interrupts.received:  # even if the script caught it
        raise KeyboardInterrupt
    return outcome.of_run(status, run.output, options)


def _enforce_stop(ended: threading.Event, saved: Path) -> None:
    """A script can swallow the interrupt."""
    while not interrupts.received:
        time.sleep(0.1)
    is_saving = interrupts.script_handles_sigterm() and not ended.is_set()
    if not is_saving or saving.wait(lambda: not ended.is_set(), saved):
        time.sleep(timeouts.seconds("stop"))
    with swallowed("write to the console", OSError):
        say(interrupts.STOPPED)
    os._exit(interrupts.status())
