"""Turn on what the job asks of TensorFlow, once the script has imported it."""

from __future__ import annotations

import tensorflow as tf

from ..adapters import pydevd_private
from ..adapters.patches import feature
from ..data import feeds, records
from ..debugger import dump, variables_pane
from ..debugger.extras import Extras
from ..protocol import state
from ..protocol.console import say
from ..protocol.job import Job
from ..rerun import edits, pipelines, rerun
from ..sources import compat_v1, errors, view
from ..sources.engine import Engine
from ..tracing import functions


def install(job: Job, extras: Extras) -> None:
    engine = Engine(on_reaching_from_step=pipelines.refresh)
    if pydevd_private.breakpoints() is None:
        say("This debugger's breakpoints cannot be read, so everything runs eagerly, and slowly.")
    if job.needs_steps:
        with feature("stops in traced code, and the NaN guard"):
            engine.install()
            state.watch_steps()
            extras.reasons_for_no_values.append(functions.is_symbolic)
            extras.reasons_to_hide.append(engine.clock.is_in_early_step)
            extras.around_stops.append(rerun.suspended)
            extras.around_requests.append(edits.watching)
            extras.origin_finders.append(engine.graphs.fail_again)
            extras.at_script_end.append(engine.finish)
            extras.on_keras.append(engine.install_in_keras)
            extras.locals["tfsm"] = engine.view
            extras.explain = engine.explain
        if functions.always_eager() and not state.steps_are_watched:
            tf.config.run_functions_eagerly(True)
    if job.debugger or job.on_nan or job.tfdbg:
        with feature("stops in Session code"):
            compat_v1.install(engine.clock, engine.watch)
            extras.reasons_for_no_values.append(compat_v1.is_building)
    if (job.debugger or job.on_nan) and not job.replay:
        with feature("finding a bad record"):
            feeds.install()
            records.install()
    if job.runs_aside:
        with feature("stops in tf.data functions"):
            pipelines.install()
            extras.reasons_to_hide.append(pipelines.is_early)
            extras.origin_finders[:0] = [pipelines.raised_in_python, errors.fail_again_in_pipeline]
    if job.debugger:
        with feature("tensor summaries"):
            variables_pane.install()
            view.install()
    if job.dump:
        with feature("--dump"):
            dump.install(job)
