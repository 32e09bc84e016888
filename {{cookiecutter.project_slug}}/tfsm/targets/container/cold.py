"""Run the job in SageMaker local mode."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tfsm.common import PACKAGE
from tfsm.engine import checks, roots_files
from tfsm.hook.protocol import timeouts
from tfsm.hook.protocol.console import say
from tfsm.hook.protocol.job import DATA, DEBUGGERS, RECORD, TOOL, channel_for_sdk
from tfsm.hook.protocol.options import Options
from tfsm.ide import debugger, mappings
from tfsm.link.ide_end import Link
from tfsm.project import hyperparameters, runs, training_image
from tfsm.project.schema import Settings
from tfsm.report import notes
from tfsm.targets import description, outcome, strays
from tfsm.targets.container import links
from tfsm.targets.container.attend import Session
from tfsm.targets.container.local_mode import LocalMode, Plan
from tfsm.targets.container.way_in import make_link


def run(settings: Settings, options: Options) -> int:
    return run_cold(Session(settings, options, make_link(settings, options)))


def run_cold(session: Session, on_start: Callable[[Plan], None] = lambda _: None) -> int:
    settings, options = session.settings, session.options
    with runs.Run.create(settings.project) as run:
        with notes.followed(run.output, options), LocalMode(run, options.verbose) as local_mode:
            plan = make_plan(settings, options, run.scratch, session.link)
            (settings.project / roots_files.LAST_IMAGE).write_text(plan.image.id, encoding="utf-8")
            runs.sweep(settings.project)
            session.credentials()
            say(f"Starting {plan.script} in {plan.image.name}.")
            hosts = local_mode.start(plan)
            with strays.named(settings):
                status, who = session.attend(run, hosts, lambda: on_start(plan), plan.image.id)
        _collect_strays(run)
    return outcome.of_run(status, run.output, options, who)


def make_plan(settings: Settings, options: Options, scratch: Path, link: Link | None) -> Plan:
    image = training_image.prepare(settings, checks.engine().require(), scratch)
    channels = description.local_channels(settings)
    data = {f"{DATA}/{name}": Path(folder) for name, folder in channels.items()}
    aliases = {f"{DATA}/{channel_for_sdk(name)}": Path(f) for name, f in channels.items()}
    code = mappings.wanted_mappings(settings)
    linked = links.mounts_for(code | data | aliases)
    mounts = code | {TOOL: PACKAGE}
    if options.debug:
        kinds = link.debuggers if link else [settings.debugger]
        for folder, kind in zip(DEBUGGERS, kinds, strict=False):
            mounts[folder] = debugger.fetch(replace(settings, debugger=kind))
    if options.replay:
        mounts[RECORD] = Path(options.replay).parent
    ours = {target.removeprefix(f"{DATA}/"): str(folder) for target, folder in mounts.items()}
    may_use_aws = settings.aws_credentials or settings.ec2_role
    no_role = {} if may_use_aws else {"AWS_EC2_METADATA_DISABLED": "true"}
    checkpoints = settings.checkpoints or settings.project / "checkpoints"
    checkpoints.mkdir(parents=True, exist_ok=True)
    return Plan(
        image=image,
        source=ours.pop("code"),
        script=settings.script.relative_to(settings.source).as_posix(),
        channels={channel_for_sdk(name): folder for name, folder in channels.items()} | ours,
        checkpoints=str(checkpoints),
        hyperparameters=hyperparameters.for_sdk(settings.hyperparameters),
        environment=timeouts.overrides() | no_role | description.environment(settings),
        instances=settings.instances,
        gpu=settings.gpu,
        shm_size=settings.shm_size,
        mounts=linked | {place: str(f) for place, f in data.items() if place not in aliases},
    )


def _collect_strays(run: runs.Run) -> None:
    """These hold files only if `sdk_private` could not redirect the mounts."""
    root = run.scratch / "sagemaker"
    shutil.copytree(root / "model", run.output / "model", dirs_exist_ok=True)
    for folder in root.glob("algo-*/output"):
        shutil.copytree(folder, run.output, dirs_exist_ok=True)
