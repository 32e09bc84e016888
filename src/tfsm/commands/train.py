"""Train on this machine."""

from tfsm.hook.protocol.options import Options
from tfsm.project.schema import Settings
from tfsm.targets import choice


def run(settings: Settings, options: Options) -> int:
    return choice.local(settings).run(settings, options)
