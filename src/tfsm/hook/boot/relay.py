"""Carry a cloud job's status and records to S3, and requests from there to the script.

It runs outside the script's process, which so never imports boto3 or waits for the network.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..protocol import diagnostics, record, status, threads, timeouts
from ..protocol.console import say
from ..protocol.job import Job
from ..protocol.status import Status

PUT_SECONDS = 60  # between two statuses that nobody has asked for
RETRY_SECONDS = 60  # after S3 has failed
LOG_SECONDS = 300
LONGEST_REQUEST = 64  # bytes


class Relay:
    def __init__(self, job: Job, host: str, hosts: list[str]) -> None:
        self._job, self._host, self._folder = job, host, Path(job.output_dir)
        self._others = [each for each in hosts if each != host]
        self._bucket, _, self._prefix = job.live_address.removeprefix("s3://").partition("/")
        self._s3: Any = None
        self._ended = threading.Event()
        self._request, self._refusal, self._sent = "", "", set[str]()
        self._put_at = self._failed_at = self._logged_at = -math.inf

    @contextmanager
    def running(self) -> Iterator[None]:
        if not self._job.monitor:
            yield
            return
        done = threading.Event()
        threads.start_unseen(lambda: self._serve(done))
        try:
            yield
        finally:
            self._ended.set()
            if self._put_at > self._failed_at:  # for the last status
                done.wait(timeouts.seconds("stop"))

    def _serve(self, done: threading.Event) -> None:
        pause = 1.0
        while not done.is_set():
            is_last = self._ended.wait(pause)
            pause = status.POLL_SECONDS
            if self._bucket and time.monotonic() - self._failed_at >= RETRY_SECONDS:
                try:
                    self._exchange(is_last)
                except Exception as error:  # also with no boto3, credentials or network
                    diagnostics.note("Could not reach the job's prefix in S3", error)
                    self._failed_at = time.monotonic()
            if is_last:
                done.set()
            elif self._failed_at >= self._put_at:
                self._log()

    def _exchange(self, is_last: bool) -> None:
        request = (
            ""
            if is_last
            else self._get(status.REQUEST, f"bytes=0-{LONGEST_REQUEST}").decode("latin-1")
        )
        is_new = request != self._request and bool(status.REQUEST_FORM.fullmatch(request))
        if is_new and request.startswith(status.RECORD):
            status.request_file(self._folder, self._host, status.RECORD).touch()
            self._ended.wait(1)  # most steps are over by then
        read = status.fresh(self._folder, self._host) if is_new else None
        if not (now := read or next(iter(status.read(self._folder, self._host)), None)):
            return
        if not is_last:  # SageMaker itself uploads them at the end
            self._send_records()
        self._request = request if is_new else self._request
        is_due = time.monotonic() - self._put_at >= PUT_SECONDS or now.refusal != self._refusal
        if is_new or is_last or is_due:
            now.answers, self._refusal = self._request, now.refusal
            self._put(status.name_of(self._host), now.to_json())
            self._put_at = time.monotonic()
            for host in self._others if now.is_stalled else ():
                if text := self._get(status.name_of(host)):
                    status.write(self._folder, Status.from_json(text))

    def _send_records(self) -> None:
        for file in (self._folder / record.FOLDER).glob(record.PATTERN):
            if file.name not in self._sent:
                self._sent.add(file.name)  # one that fails must not hold up the status for ever
                with (
                    diagnostics.swallowed("open a record", FileNotFoundError),
                    file.open("rb") as body,
                ):
                    self._put(file.name, body)

    def _log(self) -> None:
        for now in status.read(self._folder, self._host):
            if now.step and time.monotonic() - self._logged_at >= LOG_SECONDS:
                self._logged_at = time.monotonic()
                say(f"{status.LOG_LINE}{now.progress()}, {now.where()}. In {now.time_split()}.")

    def _client(self) -> Any:
        if not self._s3:
            import boto3
            from botocore.config import Config

            brief = Config(connect_timeout=5, read_timeout=20, retries={"total_max_attempts": 2})
            self._s3 = boto3.client("s3", config=brief)
        return self._s3

    def _get(self, name: str, part: str = "bytes=0-") -> bytes:
        s3 = self._client()
        try:
            answer = s3.get_object(Bucket=self._bucket, Key=f"{self._prefix}/{name}", Range=part)
        except s3.exceptions.ClientError as error:
            # A role that may only write still tells its status.
            if error.response["Error"]["Code"] != "NoSuchKey":
                diagnostics.note("Could not read from the job's prefix", error)
            return b""
        return bytes(answer["Body"].read())

    def _put(self, name: str, body: Any) -> None:
        """In one request, since the job's end would leave parts behind that are charged for."""
        key, options = f"{self._prefix}/{name}", self._job.upload_options
        self._client().put_object(Bucket=self._bucket, Key=key, Body=body, **options)
