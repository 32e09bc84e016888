"""Run the job as a managed SageMaker training job."""

import functools
import logging
from pathlib import PurePosixPath
from typing import Any

from tfsm.common import aws, aws_errors, interrupts
from tfsm.common.errors import TfsmError
from tfsm.hook.protocol.console import confirm, say
from tfsm.hook.protocol.job import CODE, DATA
from tfsm.hook.protocol.options import Options
from tfsm.ide import mappings
from tfsm.project import records, requirements, runs
from tfsm.project.schema import Settings
from tfsm.targets.cloud import account, checkpoints, fields, request, results, secret_places, watch
from tfsm.targets.cloud.log_lines import Style
from tfsm.targets.cloud.request import Plan
from tfsm.targets.cloud.uploads import SMALL, Uploader


def run(settings: Settings, options: Options) -> int:
    with runs.Run.create(settings.project) as run:
        if not options.verbose:
            logging.disable(logging.CRITICAL)
        with aws.explained("submit the job"):
            session = account.checked_session(settings.region)
            s3 = session.client("s3")
            uploader = Uploader(s3, settings.project, run.scratch)
            resumed = checkpoints.of_job(options.resume, settings, s3) if options.resume else {}
            plan = request.plan(settings, options, run, session, uploader)
            _announce(plan, settings, session, uploader)
            if options.dry_run:
                print(request.to_show(plan.request))
                _list_code(plan, settings)
                say("This was a dry run: nothing was uploaded or started.")
                return 0
            code = _size_of_code(plan, uploader)
            question = f"Your code ({code}) will be uploaded. AWS charges for this job. Start it?"
            if not (options.yes or confirm(question)):
                raise TfsmError("Nothing was started. Answer y, or pass --yes.")
            try:
                _upload(plan, resumed, session, uploader)
            except KeyboardInterrupt:
                raise interrupts.Explained("Stopped. No job was started.") from None
            finally:
                uploader.remember()
        job = records.CloudJob(plan.request["TrainingJobName"], session.region_name)
        _start(plan, job, run, session)
        if options.no_wait:
            print(job.name)
            return 0
        at_end = functools.partial(results.fetch_findings, run.output, options)
        style = Style.of(settings, options.verbose)
        return watch.follow(session, job.name, run.output, at_end, style)


def _announce(plan: Plan, settings: Settings, session: Any, uploader: Uploader) -> None:
    field = functools.partial(fields.at, plan.request)
    machines = ", ".join(
        f"{group.get('InstanceCount', 1)} x {group['InstanceType']}"
        for group in fields.groups(plan.request)
    )
    say(
        f"{settings.script.name} on {machines} in {session.region_name}, for "
        f"{field('StoppingCondition.MaxRuntimeInSeconds') / 3600:g} hours at most, in "
        f"{field('AlgorithmSpecification.TrainingImage')}."
    )
    sizes = [f"{c.name} ({uploader.size(c.files.values())})" for c in plan.data if c.files]
    code = _size_of_code(plan, uploader)
    say(f"For {plan.bucket.address()}: {', '.join([*sizes, f'your code ({code})'])} and tfsm.")
    if field("EnableNetworkIsolation") and requirements.FILE in plan.code[0].files:
        say(
            "Under EnableNetworkIsolation pip reaches no index. Put the script's packages into "
            "the image, or list them as wheels beside it."
        )
    secret_places.warn_of_missing(plan.secrets, session)
    account.warn_of_role(session, plan.request, plan.code[0].address, plan.secrets.values())


def _list_code(plan: Plan, settings: Settings) -> None:
    """By each file's path from the project."""
    mounts = [CODE, *(mount for _, mount in mappings.libraries(settings))]
    homes = dict(zip(mounts, settings.code_folders, strict=True))
    paths = [PurePosixPath(homes[f"{DATA}/{c.name}"], n) for c in plan.users_code for n in c.files]
    say("\n  ".join(["The code that a job gets:", *map(str, sorted(paths))]))


def _size_of_code(plan: Plan, uploader: Uploader) -> str:
    return uploader.size(file for channel in plan.users_code for file in channel.files.values())


def _upload(plan: Plan, resumed: dict[str, str], session: Any, uploader: Uploader) -> None:
    if plan.bucket.is_missing:
        account.create(session, plan.bucket)
    options = plan.upload_options
    for channel in (channel for channel in plan.data if channel.files):
        missing = uploader.missing(channel.address, channel.files)
        if new := uploader.reuse(channel.address, missing, options):
            rest = " The rest is already in S3." * (len(new) < len(channel.files))
            say(f"Uploading {channel.name} ({uploader.size(new.values())}).{rest}")
            uploader.send(channel.address, new, options)
        else:
            say(f"The data of {channel.name} is already in S3.")
    say(f"Uploading the code ({_size_of_code(plan, uploader)}).")
    for channel in plan.code:
        new = uploader.reuse(channel.address, channel.files, options, least=SMALL)
        uploader.send(channel.address, new, options)
    if resumed:
        folder = plan.request["CheckpointConfig"]["S3Uri"]
        say(f"Copying the checkpoints to {folder}")
        for error in uploader.copy(resumed, f"{folder}/", options).values():
            raise error


def _start(plan: Plan, job: records.CloudJob, run: runs.Run, session: Any) -> None:
    may_run, is_refused = watch.still_running(job.name, job.region, "may be"), False
    try:
        with aws.explained("start the job"):
            try:
                session.client("sagemaker").create_training_job(**plan.request)
            except aws_errors.ANY as error:
                # After a lost answer, botocore's second try finds the name in use.
                is_refused = aws_errors.code(error) not in ("", "ResourceInUse")
                raise
        job.note_in(run.output)
        (run.output / runs.LOG).touch()
        say(f"Started the job {job.name}. `tfsm jobs logs {job.name}` follows it from anywhere.")
    except KeyboardInterrupt:
        raise interrupts.Explained(may_run) from None
    except TfsmError as error:
        raise error if is_refused else TfsmError(f"{error}\n{may_run}") from None
