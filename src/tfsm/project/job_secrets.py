"""The table [secrets], and the refusal of a secret anywhere else in a cloud job."""

import os
import re
from collections.abc import Mapping

from tfsm.common.errors import UsageError
from tfsm.hook.protocol import secrets
from tfsm.project.schema import Settings

PLACE = re.compile(r"(?a)[\w/+=.@:-]{1,2048}(#.+)?")
EXAMPLE = 'HF_TOKEN = "team/hf-token"'


def check_table(table: Mapping[str, str], environment: Mapping[str, str]) -> None:
    """It never quotes a value, which may be the secret itself."""
    for name, place in table.items():
        if not PLACE.fullmatch(place) or secrets.SHAPES.search(place):
            raise UsageError(
                f"tfsm.toml: secrets.{name} must be a secret's name or ARN in Secrets Manager, and "
                f"never the secret itself. Write it like {EXAMPLE}."
            )
        if name in environment:
            raise UsageError(
                f"tfsm.toml: {name} is under [secrets] and [environment]. Remove the second."
            )


def of_local_run(settings: Settings) -> dict[str, str]:
    """The variables to hand to the script. Write them nowhere."""
    if missing := [name for name in settings.secrets if name not in os.environ]:
        raise UsageError(
            f"Your environment has no {', '.join(missing)}, which [secrets] names. A local run "
            "reads them from there, so set that in your shell, or before you start the IDE."
        )
    found = {name: os.environ[name] for name in settings.secrets}
    return found and found | {secrets.DECLARED: " ".join(found)}


def refuse_in_the_open(
    settings: Settings, hyperparameters: Mapping[str, str], environment: Mapping[str, str]
) -> None:
    """DescribeTrainingJob returns both tables, and the arguments lie in S3."""
    ours = [os.environ.get(name, "") for name in settings.secrets]
    ours = [value for value in ours if len(value) >= secrets.SHORTEST]

    def holds_one(name: str, value: str) -> bool:
        is_ours = any(each in value for each in ours)
        return is_ours or secrets.is_secret(name, value) or bool(secrets.spans(value))

    words = settings.arguments
    found = [f"the hyperparameter {n}" for n, v in hyperparameters.items() if holds_one(n, v)]
    found += [f"the variable {n}" for n, v in environment.items() if holds_one(n, v)]
    found += [f"the argument {n}" for n, v in secrets.pairs(words) if holds_one(n, v)] or [
        f"word {number} of the arguments" for number, v in enumerate(words, 1) if holds_one("", v)
    ]
    if found:
        raise UsageError(
            f"A secret seems to be in {', '.join(found)}, and whoever may see the job could read "
            f"it. Keep it in Secrets Manager, name it under [secrets] in tfsm.toml, as in "
            f"{EXAMPLE}, and have the script read that variable. If it is no secret, give it "
            "another name, or put it into a file of the source folder."
        )
