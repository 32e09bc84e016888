"""Run the job in this process, under whichever debugger started it."""

import dataclasses
import os
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import psutil

from tfsm.common import interrupts
from tfsm.common.errors import UsageError
from tfsm.hook.adapters import pydevd_private
from tfsm.hook.boot import contract, runner
from tfsm.hook.model.memory import Memory
from tfsm.hook.protocol.console import say
from tfsm.hook.protocol.options import Options
from tfsm.project import checkpoints, job_secrets, runs
from tfsm.project.schema import Settings
from tfsm.report import entries
from tfsm.targets import description, outcome
from tfsm.targets.process import scratch, startup, stop, strays, tee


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

    with ExitStack() as stack:
        run = stack.enter_context(runs.Run.create(settings.project))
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
        stack.enter_context(entries.followed(run.output, options))
        stack.enter_context(strays.named(settings))
        stack.enter_context(tee.logged_to(run.output / runs.LOG))
        job = stack.enter_context(scratch.copied(job, settings, run.scratch))
        leaving = threading.Lock()

        def clear_up() -> None:
            """From another thread. The script's own must not go on once its files are gone."""
            leaving.acquire()
            stack.close()

        def leave(status: int) -> None:
            try:
                clear_up()
                outcome.of_run(status, run.output, options)
            finally:
                os._exit(status)

        try:
            with stop.Stop(run.output, saved, clear_up).enforced():
                status = runner.run(job, runner.Process(_Memory(), leave))
        finally:
            with leaving:
                stack.close()
    if interrupts.received:  # even if the script caught it
        raise KeyboardInterrupt
    return outcome.of_run(status, run.output, options)


class _Memory(Memory):
    """On any system."""

    def __init__(self) -> None:
        self._process = psutil.Process()

    def used(self) -> int:
        return int(self._process.memory_info().rss)

    def room(self) -> int:
        return super().room() if psutil.LINUX else int(psutil.virtual_memory().available)
