"""A job's channels. Each has the files that it has in a local run, and no others."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from tfsm.common import aws, aws_errors
from tfsm.common.errors import UsageError
from tfsm.hook.protocol.console import say
from tfsm.project.schema import Settings
from tfsm.targets.cloud import fields, local_files
from tfsm.targets.cloud.fields import Fields
from tfsm.targets.cloud.local_files import Files
from tfsm.targets.cloud.uploads import Uploader

MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Channel:
    name: str
    address: str  # a folder's ends with /, as SageMaker matches a prefix as text
    files: Files = field(default_factory=dict)  # to upload there
    mode: str = ""
    is_manifest: bool = False
    size: int | None = None  # in bytes, unless S3 has to be asked

    def as_field(self) -> Fields:
        source = {
            "S3DataType": "ManifestFile" if self.is_manifest else "S3Prefix",
            "S3Uri": self.address + MANIFEST * self.is_manifest,
            "S3DataDistributionType": "FullyReplicated",
        }
        described = {"ChannelName": self.name, "DataSource": {"S3DataSource": source}}
        return described | ({"InputMode": self.mode} if self.mode else {})


@dataclass(frozen=True)
class Places:
    job: str  # the folder in S3 that is this job's alone
    data: str  # the one for the data of all jobs
    scratch: Path

    def of_input(self, channel: str) -> str:
        return f"{self.job}/input/{channel}/"


def of_code(settings: Settings, places: Places) -> list[Channel]:
    files = local_files.of_code(settings, places.scratch)
    sizes = {name: _size(own) for name, own in files.items()}  # tfsm's own hardly count
    files |= local_files.of_tool(settings, places.scratch)
    return [Channel(n, places.of_input(n), files[n], "File", size=sizes.get(n, 0)) for n in files]


def of_data(settings: Settings, places: Places, s3: Any) -> list[Channel]:
    """A local one has its last address only after `named_by_content`."""
    for name in set(settings.fast_file) - set(settings.channels):
        raise UsageError(f"fast_file: there is no channel {name!r} in tfsm.toml. Fix the name.")
    channels = []
    for name, place in settings.channels.items():
        mode = "FastFile" if name in settings.fast_file else ""
        if _has_another_source(name, settings.sagemaker):
            continue
        if place.startswith("s3://"):
            channels.append(_in_s3(name, place, mode, places, s3))
        elif files := local_files.of_folder(Path(place), settings):
            channels.append(Channel(name, places.data, files, mode, size=_size(files)))
        else:
            raise UsageError(
                f"The channel {name} has no files in {place}, and SageMaker refuses that. "
                "Put the data there, or change [channels] in tfsm.toml."
            )
    return channels


def named_by_content(channel: Channel, places: Places, uploader: Uploader) -> Channel:
    """It reads all of the files, which may take minutes."""
    if channel.address != places.data:
        return channel
    return replace(channel, address=f"{places.data}/{uploader.digest(channel.files)}/")


def _has_another_source(name: str, table: Fields) -> bool:
    return any(
        fields.at(channel, "DataSource.S3DataSource.S3Uri")
        or channel.get("DataSource", {}).keys() - {"S3DataSource"}
        for channel in table.get("InputDataConfig", [])
        if channel.get("ChannelName") == name
    )


def _size(files: Files) -> int:
    return sum(file.stat().st_size for file in files.values())


def _in_s3(name: str, address: str, mode: str, places: Places, s3: Any) -> Channel:
    (bucket, key), folder = aws.bucket_and_key(address), address.rstrip("/") + "/"

    def first_keys(prefix: str) -> dict[str, int]:
        listed = s3.list_objects_v2(Bucket=bucket, Prefix=prefix, MaxKeys=2)
        return {item["Key"]: item["Size"] for item in listed.get("Contents", [])}

    try:
        if first_keys(aws.bucket_and_key(folder)[1]):
            return Channel(name, folder, mode=mode)
        found = first_keys(key)
    except s3.exceptions.ClientError as error:
        if aws_errors.code(error) in aws_errors.DENIED:  # the role may still read it
            is_file = address != folder and PurePosixPath(key).suffix
            kind = "file" if is_file else "folder"
            say(f"You may not list {address}, so it is taken as a {kind}.")
            return Channel(name, address if is_file else folder, mode=mode)
        if aws_errors.code(error) != "NoSuchBucket":
            raise
        found = {}
    if key not in found:
        say(f"{address} holds no files, so SageMaker will refuse the job. Check channels.{name}.")
        return Channel(name, folder, mode=mode)
    if len(found) == 1:
        return Channel(name, address, mode=mode)
    # One file, and the names of others begin with its name.
    parent, _, file = address.rpartition("/")
    manifest = places.scratch / f"{name}.manifest"
    manifest.write_text(json.dumps([{"prefix": f"{parent}/"}, file]), encoding="utf-8")
    # FastFile takes no manifest.
    files, size = {MANIFEST: manifest}, found[key]
    return Channel(name, places.of_input(name), files, "File", is_manifest=True, size=size)
