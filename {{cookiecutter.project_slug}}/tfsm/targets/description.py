"""Describe the job that the hook is given, on any target."""

import os
import re
from dataclasses import asdict, replace
from pathlib import Path

from tfsm.hook.shared.job import CODE, DATA, LIBRARY, RECORD, Job
from tfsm.hook.shared.options import Options
from tfsm.project import hashes
from tfsm.project.schema import Settings


def describe(settings: Settings, options: Options) -> Job:
    """The job with a container's paths, and no debugger."""
    watching = options.debug and settings.nan_guard and not options.replay
    is_strict = options.stop_on_nan or options.check
    records = settings.record and not options.replay
    replayed = options.replay and f"{RECORD}/{Path(options.replay).name}"
    return Job(
        script=settings.script.relative_to(settings.source).as_posix(),
        source=CODE,
        libraries=[(path.name, f"{LIBRARY}{n}") for n, path in enumerate(settings.libraries, 1)],
        channels={name: f"{DATA}/{name}" for name in settings.channels},
        hyperparameters=settings.hyperparameters,
        environment=settings.environment,
        sdk2=settings.sdk2 == "yes" or (settings.sdk2 == "auto" and _takes_model_dir(settings)),
        on_nan="fail" if is_strict or options.replay else "stop" if watching else "",
        all_rules=watching or options.check,
        rules_off=settings.rules_off,
        homes=settings.code_folders,
        symbolic_stops=settings.symbolic_stops,
        keeps_xla=options.command == "submit" or not (options.debug or options.eager or is_strict),
        record=records,
        record_mb=settings.record_mb,
        hashes=hashes.of_sources(settings) if records else {},
        **asdict(replace(options, replay=replayed)),
    )


def local_channels(settings: Settings) -> dict[str, str]:
    """Each channel's folder on this machine."""
    folders = dict(settings.channels)
    for name, place in settings.channels.items():
        if place.startswith("s3://"):
            from tfsm.common import aws

            folders[name] = str(aws.download_once(place, settings.region, settings.project))
    return folders


def _takes_model_dir(settings: Settings) -> bool:
    """Does the script, or a module of the user's that it imports, declare SDK 2's argument?"""
    text = settings.script.read_text(encoding="utf-8", errors="replace")
    for statement in re.findall(r"(?m)^\s*(?:from|import)\s+(.*)", text):
        names = [name.replace(".", "/") for name in re.findall(r"\w[\w.]*", statement)]
        for name in names + [f"{names[0]}/{name}" for name in names[1:]]:
            if os.path.isfile(module := settings.script.parent / f"{name}.py"):
                text += module.read_text(encoding="utf-8", errors="replace")
    return bool(re.search(r"""["']--model_dir["']|DEFINE_string\(\s*["']model_dir""", text))
