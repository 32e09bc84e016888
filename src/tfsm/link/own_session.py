"""Links to the debug session that runs the launcher, where the container poses as its child."""

import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

from tfsm.common import deadlines
from tfsm.common.errors import Rerun, TfsmError
from tfsm.hook.adapters import pydevd_session
from tfsm.hook.adapters.patches import feature
from tfsm.hook.adapters.pydevd_session import OwnSession
from tfsm.hook.protocol.console import say
from tfsm.hook.protocol.diagnostics import swallowed
from tfsm.hook.protocol.job import Job, Paths
from tfsm.link import ports
from tfsm.link.container_end import CHUNK
from tfsm.link.ide_end import HANDSHAKE_SECONDS, Link
from tfsm.link.protocols import Dap, Outlet, dap, from_dap

find = pydevd_session.find


def join(session: OwnSession, paths: Paths) -> Link:
    return (_ToDebugpy if session.debugger == "debugpy" else _ToPydevd)(session, paths)


def pass_pause_to(link: Link) -> None:
    """Until the first stop, the IDE's toolbar acts on the launcher."""
    with feature("Pause in the Launcher's own session"):
        pydevd_session.never_stop(link.pause)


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

    def pause(self) -> None:
        """Whichever is not chosen only takes note."""
        super().pause()
        self._own.pause()

    def _meet_ide(self) -> socket.socket:
        assert self._ide
        return self._ide


class _ToPydevd(Link):
    IS_APART = False

    def __init__(self, session: OwnSession, paths: Paths) -> None:
        super().__init__(session.port, paths)
        self._session = session

    def _meet_ide(self) -> socket.socket:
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
    PROTOCOL = Dap()
    IS_APART = True

    def complete(self, job: Job) -> Job:
        assert self._tunnel  # to end that process is to end the run
        job = super().complete(job)
        return replace(job, token=self._session.token, parent_pid=os.getpid(), pid=self._tunnel.pid)

    def _greeting(self, ide: socket.socket) -> Iterator[bytes]:
        with deadlines.deadline(HANDSHAKE_SECONDS, lambda: ide.shutdown(socket.SHUT_RD)) as expired:
            while not self._to_debugger and (data := ide.recv(CHUNK)):
                yield data
        if expired.is_set():
            raise self._not_the_ide("opens no session")

    def _begin(self, to_debugger: Outlet, to_ide: Outlet, session: ExitStack) -> None:
        # Without this, the IDE restarts a child session by hanging up, and starts nothing.
        able = {"capabilities": {"supportsRestartRequest": True}}
        to_ide.send(dap(type="event", event="capabilities", body=able))
        super()._begin(to_debugger, to_ide, session)

    def _screen(self, message: bytes, to_ide: Outlet) -> None:
        request = from_dap(message)
        if request.get("command") == "disconnect":  # it would let the script run on unwatched
            raise KeyboardInterrupt
        if request.get("command") == "restart":
            answer = {"request_seq": request["seq"], "command": "restart", "success": True}
            to_ide.send(dap(type="response", **answer))
            raise Rerun
