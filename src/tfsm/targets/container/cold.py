"""Run the job in SageMaker local mode."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tfsm.common import PACKAGE
from tfsm.docker import checks, roots_files
from tfsm.hook.protocol import timeouts
from tfsm.hook.protocol.console import say
from tfsm.hook.protocol.job import DATA, DEBUGGERS, RECORD, TOOL, original_of
from tfsm.hook.protocol.options import Options
from tfsm.ide import debugger, mappings
from tfsm.link.ide_end import Link
from tfsm.project import hyperparameters, runs, training_image
from tfsm.project.schema import Settings
from tfsm.report import entries
from tfsm.targets import description, outcome
from tfsm.targets.container import links, volumes
from tfsm.targets.container.attend import Session
from tfsm.targets.container.local_mode import LocalMode, Plan
from tfsm.targets.container.way_in import make_link


def run(settings: Settings, options: Options) -> int:
    return run_cold(Session(settings, options, make_link(settings, options)))


def run_cold(session: Session, on_start: Callable[[Plan], None] = lambda _: None) -> int:
    settings, options = session.settings, session.options
    with (
        runs.Run.create(settings.project) as run,
        entries.followed(run.output, options),
        LocalMode(run, options.verbose) as local_mode,
    ):
        plan = make_plan(settings, options, run.scratch, session.link)
        (settings.project / roots_files.LAST_IMAGE).write_text(plan.image.id, encoding="utf-8")
        runs.sweep(settings.project)
        session.prepare(run)
        say(f"Starting {plan.script} in {plan.image.name}.")
        hosts = local_mode.start(plan)
        status, who = session.attend(run, hosts, lambda: on_start(plan), plan.image.id)
    return outcome.of_run(status, run.output, options, who)


def make_plan(settings: Settings, options: Options, scratch: Path, link: Link | None) -> Plan:
    image = training_image.prepare(settings, checks.engine().require(), scratch)
    channels = description.local_channels(settings)
    data = {f"{DATA}/{name}": Path(folder) for name, folder in channels.items()}
    code = mappings.wanted_mappings(settings)
    linked, with_links = links.mounts_for(code | data)
    inside = {place: volumes.mounts_inside(folder) for place, folder in (code | data).items()}
    for place, folder in (code | data).items():
        linked |= {f"{original_of(place)}/{p.as_posix()}": str(folder / p) for p in inside[place]}
    whole = [place for place in data if not (place in with_links or inside[place])]
    ours = {TOOL: PACKAGE}
    if options.debug:
        kinds = link.debuggers if link else [settings.debugger]
        for place, kind in zip(DEBUGGERS, kinds, strict=False):
            ours[place] = debugger.fetch(replace(settings, debugger=kind))
    if options.replay:
        ours[RECORD] = Path(options.replay).parent
    may_use_aws = settings.aws_credentials or settings.ec2_role
    no_role = {} if may_use_aws else {"AWS_EC2_METADATA_DISABLED": "true"}
    if settings.checkpoints:
        settings.checkpoints.mkdir(parents=True, exist_ok=True)
    return Plan(
        image=image,
        script=settings.script.relative_to(settings.source).as_posix(),
        folders={place: str(folder) for place, folder in (code | data).items()},
        large=[place for place in whole if volumes.is_large(data[place])],
        read_only=linked,
        ours={place: str(folder) for place, folder in ours.items()},
        checkpoints=str(settings.checkpoints or ""),
        hyperparameters=hyperparameters.for_sdk(settings.hyperparameters),
        environment=timeouts.overrides() | no_role | description.environment(settings),
        instances=settings.instances,
        gpu=settings.gpu,
        shm_size=settings.shm_size,
        has_network=options.online or not options.replay,
    )
