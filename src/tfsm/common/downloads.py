"""Say how large a transfer with S3 is, ahead of it and as it goes."""

from pathlib import Path
from typing import Any

from tqdm import tqdm

from tfsm.common import aws
from tfsm.hook.protocol.console import say


def size_of(address: str, region: str) -> str:
    """Of an s3:// prefix, in words."""
    with aws.explained(f"list {address}"):
        sizes = [item["Size"] for item, _ in aws.files(aws.session(region).client("s3"), address)]
    return in_words(sizes)


def in_words(sizes: list[int]) -> str:
    return f"{len(sizes):,} file{'s' * (len(sizes) != 1)}, {tqdm.format_sizeof(sum(sizes), 'B')}"


def progress(size: int, **options: Any) -> Any:
    return tqdm(total=size, unit="B", unit_scale=True, mininterval=0.5, **options)


def fetch(address: str, region: str, file: Path) -> bool:
    """Say whether there is such an object."""
    bucket, key = aws.bucket_and_key(address)
    with aws.explained(f"fetch {address}"):
        s3 = aws.session(region).client("s3")
        found = next((item for item, _ in aws.files(s3, address) if item["Key"] == key), None)
        if not found:
            return False
        say(f"Fetching {address}")
        with progress(found["Size"]) as bar:
            s3.download_file(bucket, key, str(file), Callback=bar.update)
    return True
