"""A cloud job's name: the project's prefix, then the name of its folder in output/."""

import re

import tomli

from tfsm.common.errors import UsageError
from tfsm.common.text import read_text
from tfsm.hook.protocol.diagnostics import swallowed
from tfsm.project import outputs, pyproject
from tfsm.project.schema import Settings

NAME = re.compile(r"[a-zA-Z0-9](-*[a-zA-Z0-9]){0,62}")
LONGEST_PREFIX = 40  # of SageMaker's 63 characters, the date, time and id take the rest


def plain(text: str) -> str:
    return "-".join(re.findall("[A-Za-z0-9]+", text))[:LONGEST_PREFIX].strip("-") or "tfsm"


def prefix(settings: Settings) -> str:
    """The same in every clone, as far as the project has a name beside its folder's."""
    name, described = settings.job_prefix, settings.project / pyproject.FILE
    if not name and described.is_file():
        with swallowed("read the project's name", UsageError, ValueError, LookupError, TypeError):
            name = str(tomli.loads(read_text(described))["project"]["name"])
    return plain(name or settings.project.name)


def patterns(settings: Settings) -> dict[str, re.Pattern[str]]:
    """For each prefix of the project's jobs. The first release took the folder's and the time."""
    return {
        start: re.compile(rf"{start}-({outputs.NAME.pattern}|[0-9]{{14}})")
        for start in (prefix(settings), plain(settings.project.name))
    }
