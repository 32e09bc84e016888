"""Links to the debug session that runs the launcher, where the container poses as its child."""

import os
import re
import socket
from collections.abc import Callable
from dataclasses import replace

from tfsm.common import deadlines
from tfsm.common.errors import TfsmError
from tfsm.hook.private import pydevd_session
from tfsm.hook.private.patches import feature
from tfsm.hook.private.pydevd_session import OwnSession
from tfsm.hook.shared.console import say
from tfsm.hook.shared.diagnostics import swallowed
from tfsm.hook.shared.job import Job, Paths
from tfsm.link import ports
from tfsm.link.container_end import CHUNK
from tfsm.link.ide_end import HANDSHAKE_SECONDS, DapLink, Link

find = pydevd_session.find


def join(session: OwnSession, paths: Paths) -> Link:
    return (_ToDebugpy if session.debugger == "debugpy" else _ToPydevd)(session, paths)


class ServerOrOwn(Link):
    """To the Debug Server if it listens by the time that the container is ready."""

    def __init__(self, port: int, paths: Paths, own: Link) -> None:
        super().__init__(port, paths)
        self._own = own
        likely = [self, own] if ports.is_taken(port) else [own, self]
        self.debuggers = list(dict.fromkeys(link.DEBUGGER for link in likely))

    def chosen(self) -> Link:
        if not ports.is_taken(self.port):
            return self._own
        self._ide = None
        with swallowed(f"hear a Debug Server on port {self.port}", OSError):
            self._ide = socket.create_connection(("127.0.0.1", self.port), HANDSHAKE_SECONDS)
            if self._ide.recv(1, socket.MSG_PEEK).isdigit():  # the IDE speaks first
                return self
        self.close()
        say(
            f"The program on port {self.port} does not answer as an idle Debug Server does, so the "
            'Launcher\'s own session is used. Choose a free port in the "Debug Server" run '
            "configuration, or add --own-session to the Launcher's parameters."
        )
        return self._own

    def _meet_ide(self) -> socket.socket:
        assert self._ide
        return self._ide


class _ToPydevd(Link):
    def __init__(self, session: OwnSession, paths: Paths) -> None:
        super().__init__(session.port, paths)
        self._session = session

    def _meet_ide(self) -> socket.socket:
        with feature("Pause in the Launcher's own session"):
            pydevd_session.never_stop()
        host, port = self._session.host, self.port
        try:
            if self._session.has_dispatcher:
                dispatcher = socket.create_connection((host, port), HANDSHAKE_SECONDS)
                with dispatcher, dispatcher.makefile("rb") as answer:
                    port = int(answer.readline().rpartition(b"\t")[2])
            return socket.create_connection((host, port), HANDSHAKE_SECONDS)
        except (OSError, ValueError):
            raise self._not_the_ide("takes no connection") from None

    def _not_the_ide(self, behaviour: str) -> TfsmError:
        return TfsmError(
            f"The IDE's debugger {behaviour} when the container joins it. Turn on its setting for "
            'attaching to subprocesses, or use "Debug Server" or "Launcher for debugpy".'
        )


class _ToDebugpy(_ToPydevd):
    DEBUGGER = "debugpy"
    GOODBYE = DapLink.GOODBYE

    def complete(self, job: Job) -> Job:
        assert self._tunnel  # to end that process is to end the run
        job = super().complete(job)
        return replace(job, token=self._session.token, parent_pid=os.getpid(), pid=self._tunnel.pid)

    def _relay(self, ide: socket.socket, send: Callable[[bytes], None]) -> None:
        with deadlines.deadline(HANDSHAKE_SECONDS, lambda: ide.shutdown(socket.SHUT_RD)) as expired:
            is_on = _relay_until("configurationDone", ide, send)
        if expired.is_set():
            raise self._not_the_ide("opens no session")
        if is_on:
            _relay_until("", ide, send)


def _relay_until(command: str, ide: socket.socket, send: Callable[[bytes], None]) -> bool:
    """Say whether the command came. One to disconnect would let the script run on unwatched."""
    while data := ide.recv(CHUNK):
        commands = re.findall(rb'"command": "(\w+)"', data)
        if b"disconnect" in commands:
            break
        send(data)
        if command.encode() in commands:
            return True
    return False
