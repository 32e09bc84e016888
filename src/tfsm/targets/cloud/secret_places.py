"""Where in Secrets Manager a job finds each of [secrets]. No value passes through this machine."""

from dataclasses import dataclass
from typing import Any

from tfsm.common import aws, aws_errors
from tfsm.common.errors import UsageError
from tfsm.hook.protocol.console import say
from tfsm.hook.protocol.diagnostics import note
from tfsm.project.schema import Settings
from tfsm.targets.cloud.fields import Fields


@dataclass(frozen=True)
class Place:
    id: str  # a name or an ARN
    key: str  # within its JSON, if it is not taken whole
    region: str


def of(settings: Settings, request: Fields, region: str) -> dict[str, Place]:
    if settings.secrets and request.get("EnableNetworkIsolation"):
        raise UsageError(
            "Under EnableNetworkIsolation a job cannot reach Secrets Manager. Remove that field, "
            "or [secrets]."
        )
    places = {}
    for name, text in settings.secrets.items():
        secret, _, key = text.partition("#")
        parts = secret.split(":")
        places[name] = Place(secret, key, parts[3] if parts[6:] else region)
    return places


def warn_of_missing(places: dict[str, Place], session: Any) -> None:
    """Only a warning, as the job's role may belong to another account than the user."""
    for name, place in places.items():
        try:
            client = session.client("secretsmanager", place.region, config=aws.IMPATIENT)
            client.describe_secret(SecretId=place.id)
        except aws_errors.ANY as error:
            note("Could not look up a secret", error)
            if aws_errors.code(error) == "ResourceNotFoundException":
                say(
                    f"Secrets Manager in {place.region} has no secret by the name in "
                    f"secrets.{name}, so the job will fail. Create it, or fix the name."
                )
