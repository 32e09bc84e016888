"""The link's end in the launcher: meets the IDE on loopback, and watches over the handshake."""

import codecs
import re
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import IO, cast

from tfsm.common import deadlines
from tfsm.common.errors import Rerun, TfsmError
from tfsm.hook.protocol import console, diagnostics, threads, timeouts
from tfsm.hook.protocol.console import say
from tfsm.hook.protocol.diagnostics import swallowed
from tfsm.hook.protocol.job import Job, Paths
from tfsm.link.container_end import CHUNK, CONNECTED, PORT, READY
from tfsm.link.protocols import Dap, Outlet, Pydevd

CONNECT_SECONDS = timeouts.seconds("ide")
HANDSHAKE_SECONDS = timeouts.seconds("handshake")


@contextmanager
def _until(ending: threading.Event, attempt: str) -> Iterator[None]:
    """A connection that breaks is worth a note, unless the run is ending anyway."""
    try:
        yield
    except OSError as error:
        if not ending.is_set():
            diagnostics.note(f"Could not {attempt}", error)


class Link:
    """To the Debug Server. `fail` is called, from another thread, when the run cannot go on."""

    DEBUGGER = "pydevd"
    CALLS_IN = True  # the debugger calls the container's end, and does not wait for it
    PROTOCOL = Pydevd()
    IS_APART = True  # the IDE gives the container a console and a Pause button of its own

    def __init__(self, port: int, paths: Paths) -> None:
        self.port, self.paths = port, paths
        self.debuggers = [self.DEBUGGER]  # that it may need, the likelier first
        self.on_stop: Callable[[], None] = lambda: None
        self._ending = threading.Event()
        self._tunnel: subprocess.Popen[bytes] | None = None
        self._ide: socket.socket | None = None
        self._to_debugger: Outlet | None = None  # once the IDE has let it run
        self._is_to_pause = False

    def chosen(self) -> "Link":
        """The link to use, now that the container is ready."""
        return self

    def complete(self, job: Job) -> Job:
        """With what the debugger needs to use this link, once it is open."""
        return replace(job, debugger=self.DEBUGGER, port=PORT, **vars(self.paths))

    def open(self, command: list[str], fail: Callable[[BaseException], None]) -> None:
        """Start the container's end, and return once the debugger may look for it."""
        self._ending = ending = threading.Event()
        self._tunnel = subprocess.Popen(
            [*command, "pydevd" if self.CALLS_IN else "debugpy"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
        inward, outward = cast("list[IO[bytes]]", [self._tunnel.stdin, self._tunnel.stdout])
        with deadlines.deadline(timeouts.seconds("start"), self._tunnel.kill):
            if outward.read(1) != READY:
                raise ConnectionError("the container's end of the link did not start")

        def serve() -> None:
            try:
                if outward.read(1) == CONNECTED:
                    self._serve(inward, outward)
            except (TfsmError, Rerun, KeyboardInterrupt) as error:
                if not ending.is_set():
                    fail(error)

        threads.start_unseen(serve)

    def pause(self) -> None:
        """For a Pause that the launcher has got. One that comes early waits for the debugger."""
        self._is_to_pause = self.IS_APART
        if self._is_to_pause and self._to_debugger:
            self._is_to_pause = False
            with _until(self._ending, "pause the script"):
                self._to_debugger.send(self.PROTOCOL.PAUSE)

    def close(self) -> None:
        self._ending.set()
        self._to_debugger = None
        if self._ide:
            with _until(self._ending, "hang up"):
                self._ide.shutdown(socket.SHUT_RDWR)
            self._ide.close()
        if self._tunnel:
            self._tunnel.kill()
            self._tunnel.wait()

    def _serve(self, inward: IO[bytes], outward: IO[bytes]) -> None:
        self._ide = ide = self._meet_ide()
        ide.settimeout(None)
        ide.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

        def write(data: bytes) -> None:
            while data:
                data = data[inward.write(data) :]

        to_debugger, to_ide = Outlet(self.PROTOCOL, write), Outlet(self.PROTOCOL, ide.sendall)
        threads.start_unseen(lambda: self._relay_to_ide(outward, to_ide, ide))
        with _until(self._ending, "pass on what the IDE sent"), ExitStack() as stack:
            for data in self._heard(ide):
                for message in to_debugger.split(data):
                    self._screen(message, to_ide)
                    to_debugger.send(message)
                    if not self._to_debugger and self.PROTOCOL.START.match(message):
                        self._begin(to_debugger, to_ide, stack)
        raise KeyboardInterrupt  # to hang up is how the IDE's Stop reaches us

    def _heard(self, ide: socket.socket) -> Iterator[bytes]:
        yield from self._greeting(ide)
        yield from iter(lambda: ide.recv(CHUNK), b"")

    def _screen(self, message: bytes, to_ide: Outlet) -> None:
        """Raise, for a message of the IDE's that ends the run."""

    def _begin(self, to_debugger: Outlet, to_ide: Outlet, session: ExitStack) -> None:
        decode = codecs.getincrementaldecoder("utf-8")(errors="replace").decode

        def show(data: bytes) -> None:
            with _until(self._ending, "copy the output to the IDE"):
                if text := decode(data):
                    to_ide.send(self.PROTOCOL.output(text))

        self._to_debugger = to_debugger
        if self.IS_APART:
            session.enter_context(console.copied_to(show))
        if self._is_to_pause:
            self.pause()

    def _relay_to_ide(self, outward: IO[bytes], to_ide: Outlet, ide: socket.socket) -> None:
        ending = self._ending
        with _until(ending, "pass on what the debugger sent"):
            while data := outward.read(CHUNK):
                for message in to_ide.split(data):
                    if self.PROTOCOL.GOODBYE.match(message):
                        ending.set()
                    if not self.PROTOCOL.is_for_us(message):
                        to_ide.send(message)
                    if self.PROTOCOL.STOP.match(message):
                        self.on_stop()
            ending.set()
            ide.shutdown(socket.SHUT_RDWR)

    def _meet_ide(self) -> socket.socket:
        """The IDE takes any connection for a debuggee, so there is no probing first."""
        started = time.monotonic()
        announced = False
        while (waited := time.monotonic() - started) < CONNECT_SECONDS:
            with swallowed(f"connect to port {self.port} yet", OSError):
                return socket.create_connection(("127.0.0.1", self.port), timeout=2)
            if waited > 1 and not announced:
                announced = True
                say(
                    f"Waiting up to {CONNECT_SECONDS:g} s for the Debug Server on port {self.port}."
                )
            if self._ending.wait(0.1):
                break
        raise TfsmError(
            f'Nothing listens on port {self.port}. Start the "Debug Server" run configuration, or '
            'click Debug on "Launcher", which needs none. In VS Code, press F5.'
        )

    def _greeting(self, ide: socket.socket) -> Iterator[bytes]:
        """All until the IDE says "run". pydevd would wait for that for ever."""
        deadline = time.monotonic() + HANDSHAKE_SECONDS
        heard = b""
        while not re.search(rb"(^|\n)101\t", heard):
            ide.settimeout(max(deadline - time.monotonic(), 0.01))
            try:
                data = ide.recv(CHUNK)
            except TimeoutError:
                raise self._not_the_ide("stays silent") from None
            except OSError as error:
                diagnostics.note("Could not read the IDE's greeting", error)
                data = b""
            if not data:
                raise self._not_the_ide("hung up")
            heard += data
            if not re.match(rb"\d{3}\t|\d{1,3}$", heard) or time.monotonic() > deadline:
                raise self._not_the_ide("does not speak PyCharm's debug protocol")
            yield data
        ide.settimeout(None)

    def _not_the_ide(self, behaviour: str) -> TfsmError:
        return TfsmError(
            f"The program on port {self.port} {behaviour}. If it is the Debug Server, stop its "
            'other session; otherwise choose a free port in the "Debug Server" run configuration.'
        )


class DapLink(Link):
    """To a DAP client, which calls us. The port opens first, as the IDE may not retry."""

    DEBUGGER = "debugpy"
    CALLS_IN = False
    PROTOCOL = Dap()

    def __init__(self, port: int, paths: Paths) -> None:
        super().__init__(port, paths)
        try:
            self._server = socket.create_server(("127.0.0.1", port))
        except OSError:
            raise TfsmError(
                f"Port {port} is taken. Stop the program that holds it, "
                'or choose a free port in the "Attach to debugpy" run configuration.'
            ) from None
        say(f'Listening on port {port}. Click Debug on "Attach to debugpy".')

    def _meet_ide(self) -> socket.socket:
        self._server.settimeout(CONNECT_SECONDS)
        try:
            return self._server.accept()[0]
        except TimeoutError:
            raise TfsmError(
                f"No IDE attached to port {self.port} within {CONNECT_SECONDS:g} s. "
                'Start again, then click Debug on "Attach to debugpy".'
            ) from None

    def _greeting(self, ide: socket.socket) -> Iterator[bytes]:
        ide.settimeout(HANDSHAKE_SECONDS)
        data = b""
        with swallowed("read the IDE's greeting", OSError):
            data = ide.recv(CHUNK)
        if not data.startswith(b"C"):  # Content-Length
            raise TfsmError(
                f'What connected to port {self.port} is no DAP client. Use "Attach to debugpy".'
            )
        ide.settimeout(None)
        yield data
