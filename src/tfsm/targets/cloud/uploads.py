"""Send files to S3, but none that is there already.

Data goes into a folder that is named after its content. So jobs with the same data share it, and
no later submit changes what a job reads.
"""

import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from boto3.s3.transfer import ProgressCallbackInvoker
from s3transfer.manager import TransferManager
from tqdm import tqdm

from tfsm.common import STATE, aws, aws_errors, downloads
from tfsm.common.errors import TfsmError
from tfsm.hook.protocol.diagnostics import note, swallowed
from tfsm.targets.cloud.local_files import Files

MEMORY = Path(STATE, "uploads.json")
SMALL = 2**16  # bytes: worth no progress bar, and in the code no copy either


@dataclass
class Known:
    stamp: list[int]  # size and times
    sha256: str = ""
    address: str = ""  # where it was last sent to

    @property
    def size(self) -> int:
        return self.stamp[0]


def _stamp(file: Path) -> list[int]:
    details = file.stat()
    return [details.st_size, details.st_mtime_ns, details.st_ctime_ns]


class Uploader:
    def __init__(self, s3: Any, project: Path, scratch: Path) -> None:
        self._s3, self._memory, self._scratch = s3, project / MEMORY, scratch
        self._earlier: dict[str, Known] = {}
        self._now: dict[str, Known] = {}
        if self._memory.exists():
            with swallowed("read the list of uploads", ValueError, TypeError, AttributeError):
                listed = json.loads(self._memory.read_bytes()).items()
                self._earlier = {name: Known(**known) for name, known in listed}

    def size(self, files: Iterable[Path]) -> str:
        return downloads.in_words([self._known(file).size for file in files])

    def digest(self, files: Files) -> str:
        new = {file: known for file in files.values() if not (known := self._known(file)).sha256}
        size = sum(known.size for known in new.values())
        with downloads.progress(size, desc="Reading", delay=2) as bar:
            for file, known in new.items():
                known.sha256 = _sha256(file, bar.update)
        listing = sorted((name, self._known(file).sha256) for name, file in files.items())
        return hashlib.sha256(json.dumps(listing).encode()).hexdigest()[:32]

    def missing(self, address: str, files: Files) -> Files:
        there = {}
        with swallowed("list an upload", self._s3.exceptions.ClientError):
            there = {name: item["Size"] for item, name in aws.files(self._s3, address)}
        missing = {n: file for n, file in files.items() if there.get(n) != self._known(file).size}
        for name in files.keys() - missing.keys():
            self._known(files[name]).address = address + name
        return missing

    def reuse(self, address: str, files: Files, options: dict[str, str], least: int = 0) -> Files:
        """Have S3 copy what an earlier submit sent, from `least` bytes up. Give the other files."""
        bucket, _ = aws.bucket_and_key(address)
        earlier = {
            name: known.address
            for name, file in files.items()
            if (known := self._known(file)).size >= least
            and known.address.startswith(f"s3://{bucket}/")
        }
        copied = earlier.keys() - self.copy(earlier, address, options).keys()
        for name in copied:
            self._known(files[name]).address = address + name
        return {name: file for name, file in files.items() if name not in copied}

    def send(self, address: str, files: Files, options: dict[str, str]) -> None:
        bucket, prefix = aws.bucket_and_key(address)
        wanted = {name: self._known(file) for name, file in files.items()}
        size = sum(known.size for known in wanted.values())
        with downloads.progress(size, delay=0 if size > SMALL else 2) as bar:
            told = [ProgressCallbackInvoker(bar.update)]
            with TransferManager(self._s3) as manager:
                for transfer in [
                    manager.upload(str(file), bucket, prefix + name, dict(options), told)
                    for name, file in files.items()
                ]:
                    transfer.result()
        changed = [name for name in files if _stamp(files[name]) != wanted[name].stamp]
        for name in changed:  # or it would pass for the content that its folder is named after
            with swallowed("remove an upload", *aws_errors.ANY):
                self._s3.delete_object(Bucket=bucket, Key=prefix + name)
        if changed:
            raise TfsmError(f"{files[changed[0]]} changed during the upload. Submit again.")
        for name, known in wanted.items():
            known.address = address + name

    def copy(
        self, sources: dict[str, str], address: str, options: dict[str, str]
    ) -> dict[str, Exception]:
        """From each name's address. Give those that failed."""
        bucket, prefix = aws.bucket_and_key(address)
        failed: dict[str, Exception] = {}
        with TransferManager(self._s3) as manager:
            transfers = {}
            for name, source in sources.items():
                place = dict(zip(("Bucket", "Key"), aws.bucket_and_key(source), strict=True))
                transfers[name] = manager.copy(place, bucket, prefix + name, dict(options))
            for name, transfer in tqdm(transfers.items(), "Copying in S3", unit="file", delay=2):
                try:
                    transfer.result()
                except self._s3.exceptions.ClientError as error:
                    note("Could not copy within S3", failed.setdefault(name, error))
        return failed

    def remember(self) -> None:
        """Only this submit's files, so that the list does not grow."""
        with swallowed("write the list of uploads", OSError):
            whole = self._scratch / MEMORY.name
            whole.write_text(json.dumps({n: asdict(k) for n, k in self._now.items()}), "utf-8")
            whole.replace(self._memory)

    def _known(self, file: Path) -> Known:
        if str(file) not in self._now:
            earlier, stamp = self._earlier.get(str(file)), _stamp(file)
            self._now[str(file)] = earlier if earlier and earlier.stamp == stamp else Known(stamp)
        return self._now[str(file)]


def _sha256(file: Path, on_read: Callable[[int], object]) -> str:
    digest = hashlib.sha256()
    with file.open("rb") as stream:
        while chunk := stream.read(2**20):
            digest.update(chunk)
            on_read(len(chunk))
    return digest.hexdigest()
