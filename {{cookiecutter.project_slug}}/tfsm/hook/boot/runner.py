"""Run the user's script as `python script.py` would, with the hook around it."""

from __future__ import annotations

import faulthandler
import importlib
import os
import sys
import types

from ..debugger import attach, failures
from ..debugger.extras import Extras
from ..private import pydevd_private
from ..private.patches import feature
from ..shared import diagnostics, findings, state
from ..shared.console import say
from ..shared.job import CODE, Job
from . import contract, imports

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
    try:
        try:
            _execute(script, module, extras)
            return _gate(job)
        except Exception as error:
            failure = error
        # Out here, or the errors of a replay would have this one as their context.
        failures.report(failure, extras.origin_finders, extras.explain)
        return 1
    except state.NanFound:
        return 1
    except SystemExit as request:
        return _exit_status(request.code) or _gate(job)
    finally:
        pydevd_private.allow_exit()


def _execute(script: str, module: types.ModuleType, extras: Extras) -> None:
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
    if job.debugger or job.on_nan or job.eager or job.dump or job.tfdbg:
        with feature("stops inside TensorFlow code"):
            importlib.import_module(".tf_features", __package__).install(job, extras)


def _on_keras(extras: Extras) -> None:
    for action in extras.on_keras:
        action()


def _gate(job: Job) -> int:
    """The status of a script that has succeeded. A check must not pass by seeing nothing."""
    if job.check and (count := len(state.findings)):
        say(f"--check fails with {count} finding{'s' * (count > 1)}: see {findings.FILE}.")
        return 1
    if any(job.fails_at(finding.rule) for finding in state.findings):  # on another thread
        return 1
    if job.on_nan != "fail" or state.step_number:
        return 0
    why = "no fit(), GradientTape, Session or tf.function trained a weight in this process"
    if "tensorflow" in sys.modules and not state.steps_are_watched:
        why = "the guard could not be installed with these library versions"
    flag = "--check" if job.check else "--stop-on-nan"
    say(f"{flag} watched no training step, so the run fails: {why}.")
    return 1
