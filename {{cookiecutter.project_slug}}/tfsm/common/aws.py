"""The few things that need an AWS account. A local run imports this only when asked to."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import boto3
from botocore import exceptions

from tfsm.common import STATE, aws_errors, cache
from tfsm.common.errors import TfsmError, UsageError
from tfsm.hook.protocol.console import say


def session(region: str = "") -> Any:
    return boto3.Session(region_name=region or os.environ.get("AWS_REGION") or None)


@contextmanager
def explained(action: str) -> Iterator[None]:
    try:
        yield
    except exceptions.NoCredentialsError:
        raise UsageError(
            f"Cannot {action}: no AWS credentials. Run `aws configure` or `aws sso login`."
        ) from None
    except aws_errors.ANY as error:
        raise TfsmError(
            f"Cannot {action}: {str(error).rstrip('.')}. {aws_errors.fix_for(error)}"
        ) from None


def require_credentials(aws: Any) -> None:
    if aws.get_credentials() is None:
        raise exceptions.NoCredentialsError


def credentials(region: str) -> dict[str, str]:
    """The user's credentials as environment variables."""
    with explained("hand credentials to the container (aws_credentials = true)"):
        aws = session(region)
        require_credentials(aws)
        found = aws.get_credentials().get_frozen_credentials()
    variables = {
        "AWS_ACCESS_KEY_ID": found.access_key,
        "AWS_SECRET_ACCESS_KEY": found.secret_key,
        "AWS_SESSION_TOKEN": found.token,
        "AWS_DEFAULT_REGION": aws.region_name,
    }
    return {name: value for name, value in variables.items() if value}


def download_once(address: str, region: str, project: Path) -> Path:
    """Fetch an s3:// prefix into the project's cache."""

    def download(target: Path) -> None:
        say(f"Fetching {address}. Later runs reuse the copy.")
        if not copy_folder(address, region, target):
            raise UsageError(f"tfsm.toml: channels: {address} holds no files. Fix the address.")

    with explained(f"fetch {address}"):
        return cache.once(copy_of(address, project), download)


def copy_folder(address: str, region: str, target: Path) -> bool:
    """Say whether the prefix holds any file."""
    s3, (bucket, _) = session(region).client("s3"), bucket_and_key(address)
    found = list(files(s3, address))
    for item, name in found:
        key, file = item["Key"], (target / name).resolve()
        if not file.is_relative_to(target.resolve()):
            raise TfsmError(f"{address}: the key {key} leaves its folder. Rename it.")
        file.parent.mkdir(parents=True, exist_ok=True)
        s3.download_file(bucket, key, str(file))
    return bool(found)


def bucket_and_key(address: str) -> tuple[str, str]:
    bucket, _, prefix = address.removeprefix("s3://").partition("/")
    return bucket, prefix


def copy_of(address: str, project: Path) -> Path:
    return project / STATE / "s3" / hashlib.sha256(address.encode()).hexdigest()[:16]


def files(s3: Any, address: str) -> Iterator[tuple[Any, str]]:
    """Each object, with its name within the prefix."""
    bucket, prefix = bucket_and_key(address)
    for page in s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
        for item in page.get("Contents", []):
            if name := _relative_name(item["Key"], prefix):
                yield item, name


def _relative_name(key: str, prefix: str) -> str:
    """Empty for a folder marker, and for a neighbour such as train2/ beside train."""
    if key.endswith("/"):
        return ""
    if key == prefix:
        return key.rpartition("/")[2]
    folder = prefix.rstrip("/") + "/" if prefix else ""
    return key.removeprefix(folder) if key.startswith(folder) else ""
