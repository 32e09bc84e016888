"""Refuse a job whose input cannot fit its disk, which SageMaker finds out only at a cost."""

import itertools
import math
import re
from collections.abc import Mapping
from typing import Any

from tfsm.common import aws, aws_errors
from tfsm.common.errors import UsageError
from tfsm.hook.protocol.console import say
from tfsm.hook.protocol.diagnostics import note
from tfsm.targets.cloud import fields
from tfsm.targets.cloud.fields import Fields

GB = 10**9
MOST_LISTED = 200_000  # objects of one channel: listing those takes about a minute
# These families have disks of their own, and VolumeSizeInGB does not count there.
HAS_OWN_DISK = re.compile(r"ml\.(g[5-9]|p[4-9]|trn|\w+\dd)")
# In GB, by family and then by the number before "xlarge".
OWN_DISKS = {
    "g4dn": {1: 125, 2: 225, 4: 225, 8: 900, 12: 900, 16: 900},
    "g5": {1: 250, 2: 450, 4: 600, 8: 900, 12: 3800, 16: 1900, 24: 3800, 48: 7600},
    "g6": {1: 250, 2: 450, 4: 600, 8: 900, 12: 3760, 16: 1880, 24: 3760, 48: 7520},
    "g6e": {1: 250, 2: 450, 4: 600, 8: 900, 12: 3800, 16: 1900, 24: 3800, 48: 7600},
    "g7": {2: 440, 4: 875, 8: 930, 12: 1900, 24: 3800, 48: 7600},
    "g7e": {2: 1900, 4: 1900, 8: 1900, 12: 3800, 24: 7600, 48: 15200},
    "p3dn": {24: 1800},
    "p4d": {24: 8000},
    "p4de": {24: 8000},
    "p5": {4: 3800, 48: 30400},
    "r5d": {0: 75, 1: 150, 2: 300, 4: 600, 8: 1200, 12: 1800, 16: 2400, 24: 3600},
}


def check(request: Fields, known: Mapping[str, int], s3: Any) -> None:
    """`known` has the bytes of each channel that is not in S3 yet."""
    sizes = {}
    for channel in request["InputDataConfig"]:
        name, source = channel["ChannelName"], fields.at(channel, "DataSource.S3DataSource")
        mode = channel.get("InputMode") or request["AlgorithmSpecification"]["TrainingInputMode"]
        if source and mode == "File":
            size = known[name] if name in known else _in_s3(name, source, s3)
            is_split = source.get("S3DataDistributionType") == "ShardedByS3Key"
            sizes[name] = size / (fields.hosts(request) if is_split else 1) / GB
    volume = request["ResourceConfig"]["VolumeSizeInGB"]
    # Groups may each get other channels, so only what fits none of them is sure to fail.
    kinds = (group["InstanceType"] for group in fields.groups(request))
    room, kind = max((own_disk(kind) or volume, kind) for kind in kinds)
    if (total := sum(sizes.values())) <= room:
        return
    largest = max(sizes, key=sizes.__getitem__)
    more_room = (
        f"Choose an instance type with more, as the disk of {kind} is fixed"
        if own_disk(kind)
        else f"Put ResourceConfig.VolumeSizeInGB = {math.ceil(total * 1.2)} under [sagemaker] in "
        "tfsm.toml"
    )
    raise UsageError(
        f"The channels hold {total:,.1f} GB for each host, whose volume has {room:,} GB. "
        f'{more_room}, or stream the largest from S3 with fast_file = ["{largest}"].'
    )


def own_disk(instance_type: str) -> float:
    """In GB. 0 for a type with none, and endless where the size is not known."""
    if not HAS_OWN_DISK.match(instance_type):
        return 0
    family, _, size = instance_type.removeprefix("ml.").partition(".")
    times = re.fullmatch(r"(\d*)xlarge", size)
    return OWN_DISKS.get(family, {}).get(int(times[1] or 1) if times else 0, math.inf)


def _in_s3(name: str, source: Fields, s3: Any) -> int:
    sizes: list[int] | None = None
    try:
        if source["S3DataType"] == "S3Prefix":
            found = itertools.islice(aws.files(s3, source["S3Uri"]), MOST_LISTED)
            sizes = [item["Size"] for item, _ in found]
    except aws_errors.ANY as error:
        note("Could not measure a channel", error)
    if sizes is None or len(sizes) == MOST_LISTED:
        say(f"The channel {name} could not be measured in full, so it may not fit the volume.")
    return sum(sizes or [])
