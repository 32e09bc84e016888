"""Read a cloud job's [secrets], with the job's role."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from ..protocol import secrets


class Unreadable(Exception):
    pass


def variables(file: Path) -> dict[str, str]:
    if not file.exists():
        return {}
    try:
        import boto3
        from botocore import config, exceptions
    except ImportError:
        raise Unreadable("[secrets] needs boto3 in the image. Add it there.") from None
    found, retries = {}, config.Config(retries={"mode": "standard"})
    for name, place in json.loads(file.read_bytes()).items():
        try:
            client = boto3.client("secretsmanager", place["region"], config=retries)
            found[name] = _text(client.get_secret_value(SecretId=place["id"]), place["key"])
        except (exceptions.BotoCoreError, exceptions.ClientError, Unreadable) as error:
            raise Unreadable(
                f"Cannot read the secret {place['id']} for {name}: {str(error).rstrip('.')}. "
                "Check [secrets], and that the role may call secretsmanager:GetSecretValue."
            ) from None
    return {**found, secrets.DECLARED: " ".join(found)}


def _text(answer: dict[str, Any], key: str) -> str:
    value = answer.get("SecretString")
    if value is not None and key:
        try:
            value = json.loads(value)[key]
        except (ValueError, LookupError, TypeError):
            raise Unreadable(f"it is no JSON with the key {key}") from None
        value = value if isinstance(value, str) else json.dumps(value)
    if value is None or "\0" in value:
        raise Unreadable("it is binary, and a variable holds text")
    return str(value)
