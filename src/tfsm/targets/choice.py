"""What a target is, and which one a job gets. Only that one is imported."""

from typing import Protocol

from tfsm.common.errors import UsageError
from tfsm.hook.protocol.options import Options
from tfsm.project.schema import Settings

MAX_LOCAL_INSTANCES = 16


class Target(Protocol):
    def run(self, settings: Settings, options: Options) -> int:
        """Run the job to its end, and give the exit status."""


def local(settings: Settings) -> Target:
    if settings.instances > MAX_LOCAL_INSTANCES:
        raise UsageError(f"instances: one machine runs {MAX_LOCAL_INSTANCES} hosts at most.")
    if settings.target == "process":
        from tfsm.targets.process import direct

        return direct
    if settings.keep_warm and settings.instances == 1:
        from tfsm.targets.container import spare

        return spare
    from tfsm.targets.container import cold

    return cold


def cloud() -> Target:
    from tfsm.targets.cloud import submit

    return submit
