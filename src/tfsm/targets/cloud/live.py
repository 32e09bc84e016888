"""Reach a running job through its own prefix in S3. hook/boot/relay.py is the other end."""

import secrets
import time
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from tfsm.common import STATE, aws, aws_errors, downloads
from tfsm.common.errors import TfsmError
from tfsm.hook.protocol import record, status
from tfsm.hook.protocol.diagnostics import swallowed
from tfsm.hook.protocol.status import Status
from tfsm.project.records import CloudJob
from tfsm.targets.cloud import artifacts, results, watch
from tfsm.targets.cloud.fields import Fields

ANSWER_SECONDS = status.POLL_SECONDS + 3
POLL_SECONDS = 0.5
READ_LINES, SHOWN_LINES, SHOWN_HOSTS = 1000, 6, 4


def address_of(job: Fields) -> str:
    return f"{artifacts.prefix_of(job)}/{status.LIVE}"


def encryption(job: Fields) -> dict[str, str]:
    """A bucket that wants a key for the model wants it for all else too."""
    key = job["OutputDataConfig"].get("KmsKeyId")
    return {"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": key} if key else {}


class LiveJob:
    def __init__(self, job: CloudJob, project: Path) -> None:
        self._job, self._described = job, results.describe(job)
        self._folder = project / STATE / "s3" / f"live-{job.name}"
        self._address, self._session = address_of(self._described), aws.session(job.region)
        self._s3, self._request = self._session.client("s3"), ""
        state, phase = (self._described.get(f"{n}Status") for n in ("TrainingJob", "Secondary"))
        self.name, self.is_running = job.name, state not in watch.ENDED
        self.state = f"is running ({phase})" if self.is_running else f"has ended as {state}"

    def statuses(self, is_fresh: bool) -> list[Status]:
        """With no right to ask or to read, there are those that it has put by itself, or none."""
        found: list[Status] = []
        with swallowed("read the job's status", *aws_errors.ANY, ValueError, TypeError):
            found = self._read()
            if is_fresh and self.is_running and self._described["SecondaryStatus"] == "Training":
                self._ask(status.STATUS)
                deadline, count = time.monotonic() + ANSWER_SECONDS, len(found) or 1
                while self._answered(found) < count and time.monotonic() <= deadline:
                    time.sleep(POLL_SECONDS)
                    found = self._read()
        for each in found:
            if self._request.startswith(status.RECORD) and each.answers != self._request:
                each.refusal = ""  # of an earlier request
        return found

    def records(self) -> list[str]:
        with aws.explained(f"list {self._address}"):
            return self._names(record.PATTERN)

    def ask_for_record(self) -> None:
        with aws.explained(f"ask the job {self.name} for a record"):
            self._ask(status.RECORD)

    def fetch(self, name: str) -> Path:
        self._folder.mkdir(parents=True, exist_ok=True)
        if not downloads.fetch(f"{self._address}/{name}", self._job.region, self._folder / name):
            raise TfsmError(f"{self._address}/{name} is gone. Try again.")
        return self._folder / name

    def has_ended(self) -> bool:
        return results.ended_at(self._job) is not None

    def last_lines(self) -> list[str]:
        lines = []
        with aws.explained(f"read the log of {self.name}"):
            logs = self._session.client("logs")
            for stream in watch.streams(logs, self.name)[:SHOWN_HOSTS]:
                tail = _tail(logs, stream)
                told = [line for line in tail[:-SHOWN_LINES] if f"tfsm: {status.LOG_LINE}" in line]
                shown = [*told[-1:], *tail[-SHOWN_LINES:]]
                lines += [f"[{watch.host_of(stream)}] {line[-300:]}" for line in shown]
        return lines

    def _answered(self, hosts: list[Status]) -> int:
        return sum(each.answers == self._request or each.has_ended for each in hosts)

    def _ask(self, kind: str) -> None:
        self._request = f"{kind} {secrets.token_hex(8)}"
        bucket, key = aws.bucket_and_key(f"{self._address}/{status.REQUEST}")
        options = encryption(self._described)
        self._s3.put_object(Bucket=bucket, Key=key, Body=self._request.encode(), **options)

    def _names(self, pattern: str) -> list[str]:
        names = (name for _, name in aws.files(self._s3, f"{self._address}/"))
        return [name for name in names if fnmatchcase(name, pattern) and Path(name).name == name]

    def _read(self) -> list[Status]:
        bucket, prefix = aws.bucket_and_key(self._address)
        keys = (f"{prefix}/{name}" for name in sorted(self._names(status.PATTERN), key=len))
        return [
            Status.from_json(self._s3.get_object(Bucket=bucket, Key=key)["Body"].read())
            for key in keys
        ]


def _tail(logs: Any, stream: str) -> list[str]:
    """A page may be empty though the stream is not."""
    lines: list[str] = []
    position, earlier = {"startFromHead": False}, None
    while len(lines) < READ_LINES and position != earlier:
        page = logs.get_log_events(
            logGroupName=watch.LOG_GROUP, logStreamName=stream, limit=READ_LINES, **position
        )
        lines[:0] = [line for event in page["events"] for line in event["message"].splitlines()]
        position, earlier = {"nextToken": page["nextBackwardToken"]}, position
    return list(filter(str.strip, lines))
