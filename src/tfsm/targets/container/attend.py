"""Attend running containers: give each its job, carry its output, and hold its lifeline."""

import dataclasses
import json
import os
import queue
import re
import subprocess
import threading
from collections.abc import Callable
from typing import IO, cast

from tfsm.common import detached, interrupts
from tfsm.common.errors import TfsmError
from tfsm.hook.protocol import secrets, threads, timeouts
from tfsm.hook.protocol.diagnostics import swallowed
from tfsm.hook.protocol.job import OUTPUT, SAVING, Job, original_of
from tfsm.hook.protocol.options import Options
from tfsm.ide import mappings, sources
from tfsm.link.ide_end import Link
from tfsm.project import checkpoints, job_files, job_secrets, runs
from tfsm.project.schema import Settings
from tfsm.targets import description
from tfsm.targets.container import grace
from tfsm.targets.container.local_mode import Host
from tfsm.targets.transcript import Transcript

Event = tuple[Host, int] | BaseException
STOP_SECONDS = timeouts.seconds("stop")


class ContainerLost(TfsmError):
    def __init__(self, host: Host, detail: str) -> None:
        super().__init__(
            f"The container of {host.name} ended unexpectedly ({detail or 'it was killed'}). "
            "Check that Docker is running and has enough memory, then try again."
        )


class Lifeline:
    """A `docker exec` whose input closes when the launcher dies. The container then ends."""

    def __init__(
        self, host: Host, transcript: Transcript, label: str, events: "queue.SimpleQueue[Event]"
    ) -> None:
        self._process = detached.start(
            host.command("hook/boot/lifeline.py"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
        )
        streams = [self._process.stdin, self._process.stdout, self._process.stderr]
        self._input, output, errors = cast("list[IO[bytes]]", streams)
        self._ended = threading.Event()

        def follow() -> None:
            transcript.copy(output, label)
            last_words = errors.read().decode(errors="replace").strip()
            self._ended.set()
            status = re.search(r"status (\d+)$", last_words)
            events.put((host, int(status[1])) if status else ContainerLost(host, last_words))

        threads.start_unseen(follow)

    def send(self, message: object) -> None:
        self._write(json.dumps(message).encode() + b"\n")

    def stop(self) -> None:
        """Ask the script to end. To cut the lifeline after this is to kill it."""
        if self.is_open():
            self._write(b"\n")

    def is_open(self, after: float = 0) -> bool:
        return not self._ended.wait(after)

    def _write(self, data: bytes) -> None:
        with swallowed("write to the container", OSError, ValueError):  # `follow` reports its end
            while data:
                data = data[self._input.write(data) :]

    def cut(self) -> None:
        self._input.close()

    def wait(self) -> None:
        if self.is_open(after=STOP_SECONDS):
            detached.kill(self._process)
        self._process.wait()


@dataclasses.dataclass
class Session:
    settings: Settings
    options: Options
    link: Link | None
    _credentials: dict[str, str] = dataclasses.field(default_factory=dict, init=False, repr=False)
    _left_out: dict[str, list[str]] = dataclasses.field(default_factory=dict, init=False)

    def prepare(self, run: runs.Run) -> None:
        """All that may take long, before a container waits for the launcher."""
        self.credentials()
        checkpoints.prepare(self.settings, run, self.options.resume)
        self._left_out = {
            place: job_files.of(folder, self.settings).left_out
            for place, folder in mappings.wanted_mappings(self.settings).items()
        }

    def attend(
        self, run: runs.Run, hosts: list[Host], on_start: Callable[[], None], image_id: str
    ) -> tuple[int, str]:
        """Give the first failure's status and who failed, or 0 once all have ended."""
        events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        credentials = self.credentials()
        transcript = Transcript(run.output / runs.LOG, self._replacements(credentials))
        job = description.describe(self.settings, self.options)
        job = dataclasses.replace(job, name=run.name, environment=job.environment | credentials)
        places = [*job.channels.values(), *self._left_out]  # a link in the code may lead to data
        originals = {place: original_of(place) for place in places}
        job = dataclasses.replace(job, originals=originals, left_out=self._left_out)
        chosen = hosts[self.options.host - 1]
        lifelines: dict[Host, Lifeline] = {}
        pack = chosen.command("hook/boot/pack_sources.py")
        copy = sources.Copy(self.settings.project, image_id if self.link else "", pack)
        try:
            for host in hosts:
                label = host.name if len(hosts) > 1 else ""
                lifelines[host] = Lifeline(host, transcript, label, events)
            debugged = self._open_link(chosen, job, events, copy)
            for host, lifeline in lifelines.items():
                lifeline.send(dataclasses.asdict(debugged if host == chosen else job))
            on_start()
            if self.options.tfdbg:
                threads.start_unseen(lambda: _pass_input(lifelines[chosen]))
            with copy.beside_the_run():
                return _first_failure(events, hosts)
        finally:
            with interrupts.shielded():
                copy.abandon()
                saved = checkpoints.folder(self.settings, run)
                grace.let_end(list(lifelines.values()), run, self.link, saved)
                for lifeline in lifelines.values():
                    lifeline.cut()
                for lifeline in lifelines.values():
                    lifeline.wait()
                if self.link:
                    self.link.close()
                transcript.close()

    def _open_link(
        self, host: Host, job: Job, events: "queue.SimpleQueue[Event]", copy: sources.Copy
    ) -> Job:
        if not self.link:
            return job
        self.link = self.link.chosen()
        self.link.on_stop = copy.start
        try:
            mark = f"{OUTPUT}/{SAVING}{host.name}"
            self.link.open([*host.command("link/container_end.py"), mark], events.put)
        except ConnectionError as error:
            raise ContainerLost(host, str(error)) from None
        job = self.link.complete(job)
        return dataclasses.replace(job, sources=copy.folder, is_copying=copy.is_due)

    def credentials(self) -> dict[str, str]:
        """AWS's, and [secrets]. They travel through the lifeline, so no file shows them.

        Ask before a container waits for the launcher, as the profile may prompt for an MFA code.
        """
        if self.settings.aws_credentials and not self._credentials:
            from tfsm.common import aws

            self._credentials = aws.credentials(self.settings.region)
        return self._credentials | job_secrets.of_local_run(self.settings)

    def _replacements(self, credentials: dict[str, str]) -> dict[bytes, bytes]:
        """Make tracebacks clickable, and keep secrets out of the log."""
        paths = mappings.in_tracebacks(self.settings)
        variables = self.settings.environment | credentials
        secret = re.compile("AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN)")
        return (
            paths
            | secrets.replacements(credentials)
            | {v.encode(): b"******" for k, v in variables.items() if v and secret.match(k)}
        )


def _first_failure(events: "queue.SimpleQueue[Event]", hosts: list[Host]) -> tuple[int, str]:
    for _ in hosts:
        host, status = _next_end(events)
        if status:
            return status, f"The script on {host.name}" if hosts[1:] else "The script"
    return 0, ""


def _next_end(events: "queue.SimpleQueue[Event]") -> tuple[Host, int]:
    while True:
        try:
            event = events.get(timeout=0.5)
        except queue.Empty:  # Windows delivers Ctrl-C only between waits
            continue
        if isinstance(event, BaseException):
            raise event
        return event


def _pass_input(lifeline: Lifeline) -> None:
    with swallowed("read the terminal", OSError):
        while data := os.read(0, 4096):
            lifeline.send(data.hex())
    lifeline.send("")
