"""The few things that need an AWS account. A local run imports this only when asked to."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Any

import boto3
import botocore.session
from botocore import exceptions
from botocore.config import Config
from s3transfer.manager import TransferManager

from tfsm.common import STATE, aws_copy, aws_errors
from tfsm.common.errors import TfsmError, UsageError
from tfsm.hook.protocol.console import say
from tfsm.hook.protocol.diagnostics import note

# For a call that the command can do without: there may be no network, or no way to that service.
IMPATIENT = Config(connect_timeout=5, read_timeout=10, retries={"total_max_attempts": 1})
ATTEMPTS = 5


def session(region: str = "") -> Any:
    core = botocore.session.get_session()
    if core.get_config_variable("retry_mode") == "legacy":  # it retries fewer kinds of error
        core.set_config_variable("retry_mode", "standard")
        core.set_config_variable(
            "max_attempts", core.get_config_variable("max_attempts") or ATTEMPTS
        )
    region = region or os.environ.get("AWS_REGION", "")
    return boto3.Session(botocore_session=core, region_name=region or None)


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
    """Bring the project's copy of an s3:// prefix up to date. No version is fetched twice."""
    copy = aws_copy.Copy(copy_of(address, project))
    with copy.locked(), explained(f"fetch {address}"):
        has_copy = copy.folder.is_dir()
        try:
            aws = session(region)
            if has_copy:
                next(files(aws.client("s3", config=IMPATIENT), address), None)
            found = _objects(s3 := aws.client("s3"), address)
        except aws_errors.ANY as error:
            if not has_copy or aws_errors.code(error) == "NoSuchBucket":
                raise
            note(f"Could not list {address}", error)
            why = aws_errors.code(error) or str(error).partition(":")[0]
            say(f"Cannot check {address} for changes ({why}). Using the copy, {copy.age()}.")
            return copy.folder
        if not found:
            raise UsageError(f"tfsm.toml: channels: {address} holds no files. Fix the address.")
        versions = {name: f"{item.get('ETag')} {item['Size']}" for name, item in found.items()}
        new, gone = copy.differences(versions)
        if not has_copy:
            say(f"Fetching {address}. Later runs fetch only what has changed.")
        elif new or gone:
            say(f"Updating the copy of {address}: {len(new)} to fetch, {len(gone)} to remove.")
        with copy.updated(versions, new, gone) as target:
            _download(s3, address, {name: found[name] for name in new}, target)
    return copy.folder


def copy_folder(address: str, region: str, target: Path) -> bool:
    """Say whether the prefix holds any file."""
    found = _objects(s3 := session(region).client("s3"), address)
    _download(s3, address, found, target)
    return bool(found)


def _objects(s3: Any, address: str) -> dict[str, Any]:
    """By the path that each has in a folder."""
    found = {}
    for item, name in files(s3, address):
        if (path := PurePath(name)).anchor or ".." in path.parts:
            raise TfsmError(f"{address}: the key {item['Key']} leaves its folder. Rename it.")
        found[path.as_posix()] = item
    return found


def _download(s3: Any, address: str, objects: dict[str, Any], target: Path) -> None:
    bucket, _ = bucket_and_key(address)
    with TransferManager(s3) as manager:
        transfers = []
        for name, item in objects.items():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            transfers.append(manager.download(bucket, item["Key"], str(target / name)))
        for transfer in transfers:
            transfer.result()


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
