"""Run the user's script as `python script.py` or `python -m` would, with the hook around it."""

from __future__ import annotations

import faulthandler
import importlib.util
import os
import sys
import types

from ..adapters import pydevd_private
from ..adapters.patches import feature
from ..debugger import attach, failures
from ..debugger.extras import Extras
from ..protocol import diagnostics, state, tensorflows
from ..protocol.console import say
from ..protocol.job import CODE, Job
from . import contract, endings, imports, old_keras

_replaced_mains: list[types.ModuleType] = []  # kept alive after the script takes the name


def run(job: Job) -> int:
    """Give the exit status."""
    script = os.path.join(job.source, *job.script.split("/"))
    extras = Extras()
    state.start(job)
    diagnostics.write_to(os.path.join(job.output_dir, diagnostics.FILE))
    contract.apply(job)
    faulthandler.enable(2, all_threads=False)
    attach.start(job, extras)
    if job.keras2:
        old_keras.use(job)
    extras.on_keras.append(lambda: old_keras.warn_ahead(script))
    imports.Watcher(
        {
            "tensorflow": lambda: _on_tensorflow(job, extras),
            "keras": lambda: _on_keras(extras),
            "tf_keras": lambda: _on_keras(extras),
        }
    )
    imports.set_paths(job, script)
    if job.source == CODE:
        sys.dont_write_bytecode = True  # the source folder is the user's own
    os.chdir(job.source)
    sys.argv = [script, *contract.arguments(job)]

    module = types.ModuleType("__main__")
    module.__file__ = script
    _replaced_mains.append(sys.modules["__main__"])
    sys.modules["__main__"] = module
    failure = None
    try:
        try:
            _execute(script, job.module, module, extras)
        except Exception as error:
            failure = error
        if failure and (broken := imports.broken_tensorflow(failure)):
            failures.report(failure, (), lambda _: broken)
        elif failure:  # out here, or the errors of a replay would have this one as their context
            failures.report(failure, extras.origin_finders, extras.explain)
            if hint := old_keras.hint(failure):
                say(hint)
        status = 1 if failure else endings.gate(job)
    except state.ReplayEnded as ended:
        return ended.status
    except state.NanFound:
        status = 1
    except SystemExit as request:
        status = _exit_status(request.code) or endings.gate(job)
    finally:
        pydevd_private.allow_exit()
    if status and job.command == "submit":
        endings.write_reason(job, failure)
    return endings.judge_replay(job, status) if job.replay else status


def _execute(script: str, name: str, module: types.ModuleType, extras: Extras) -> None:
    if name:
        module.__spec__ = importlib.util.spec_from_file_location(name, script)
        module.__package__ = name.rpartition(".")[0]
        if module.__package__:
            __import__(module.__package__)
    with open(script, "rb") as file:
        code = compile(file.read(), script, "exec", dont_inherit=True)
    try:
        exec(code, module.__dict__)
    finally:
        if not isinstance(sys.exc_info()[1], (KeyboardInterrupt, state.NanFound)):
            for action in extras.at_script_end:
                action()


def _exit_status(code: object) -> int:
    if code is None:
        return 0
    if not isinstance(code, int):
        print(code, file=sys.stderr)
        return 1
    if code == 1:  # the launcher names every other status
        say("The script exited with status 1.")
    return code


def _on_tensorflow(job: Job, extras: Extras) -> None:
    say(f"Using {tensorflows.in_use()}{f', in {sys.prefix}' * (job.source != CODE)}.")
    if job.needs_steps or job.dump or job.tfdbg:
        with feature("stops inside TensorFlow code"):
            importlib.import_module(".tf_features", __package__).install(job, extras)


def _on_keras(extras: Extras) -> None:
    for action in extras.on_keras:
        action()
