"""An IDE's side of DAP, with the methods of `DebugServer`. It opens a session for each child."""

import itertools
import json
import os
import queue
import socket
import subprocess
import threading
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from stand_ins.launch import PATIENCE, Launch


class Session:
    def __init__(self, ide, reader, writer, hang_up):
        self._ide, self._reader, self._writer, self.hang_up = ide, reader, writer, hang_up
        self._sequence, self._lock = itertools.count(1), threading.Lock()
        self._inbox, self._ending = defaultdict(queue.SimpleQueue), threading.Lock()
        self.exit_code, self.capabilities = None, {}
        self.raw, self.red = bytearray(), ""  # its debug console, and what is an error there
        threading.Thread(target=self._read, daemon=True).start()

    def start(self, request, configuration):
        self.ask(
            "initialize",
            adapterID="debugpy",
            linesStartAt1=True,
            pathFormat="path",
            supportsStartDebuggingRequest=self._ide.takes_start_debugging,
        )
        self.send(request, **configuration)
        self._inbox["initialized"].get(timeout=PATIENCE)
        self._ide.sessions.append(self)
        for file in {file for file, _ in self._ide.breakpoints}:
            self.send_breakpoints(file)
        self.ask("setExceptionBreakpoints", filters=["uncaught"])
        self.ask("configurationDone")

    def disconnect(self):
        """Once, as in VS Code. The adapter dies if a second request cannot be answered."""
        if not self._ending.acquire(blocking=False):
            return
        with suppress(OSError, queue.Empty):
            self.send("disconnect").get(timeout=PATIENCE)
            self.hang_up()

    def send_breakpoints(self, file):
        lines = [fields for (at, _), fields in self._ide.breakpoints.items() if at == file]
        return self.send("setBreakpoints", source={"path": str(file)}, breakpoints=lines)

    def ask(self, command, **arguments):
        reply = self.send(command, **arguments).get(timeout=PATIENCE)
        assert reply["success"], reply
        return reply.get("body")

    def send(self, command, **arguments):
        number = next(self._sequence)
        replies = self._inbox[number]
        self._write(seq=number, type="request", command=command, arguments=arguments)
        return replies

    def _write(self, **message):
        body = json.dumps(message).encode()
        with self._lock, suppress(OSError, ValueError):
            self._writer.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
            self._writer.flush()

    def _read(self):
        with suppress(OSError), self._reader as stream:
            while header := stream.readline():
                stream.readline()
                self._receive(json.loads(stream.read(int(header.split()[1]))))

    def _receive(self, message):
        name = message.get("event") or message.get("request_seq") or message["command"]
        body = message.get("body") or message.get("arguments")
        if name == "startDebugging":
            answer = {"request_seq": message["seq"], "command": name, "success": True}
            self._write(seq=next(self._sequence), type="response", **answer)
            _aside(self._ide.attach, body["configuration"])
        elif name == "debugpyAttach":
            _aside(self._ide.attach, body)
        elif name == "stopped":
            _aside(lambda: self._ide.stops.put(Stop(self, body["threadId"])))
        elif name == "output" and body.get("category") != "telemetry":
            self.raw += body["output"].encode()
            self.red += body["output"] * (body.get("category") == "stderr")
        elif name == "capabilities":
            self.capabilities |= body["capabilities"]
        elif name == "exited":
            self.exit_code = body["exitCode"]
        elif name == "terminated":
            _aside(self.disconnect)
        else:
            self._inbox[name].put(message)


def _aside(action, *arguments):
    threading.Thread(target=action, args=arguments, daemon=True).start()


class Stop:
    def __init__(self, session, thread):
        self._session, self._thread = session, thread
        frames = session.ask("stackTrace", threadId=thread)["stackFrames"]
        self.files = [Path(frame["source"]["path"]) for frame in frames]
        self.file, self.line, self.function = self.files[0], frames[0]["line"], frames[0]["name"]
        self._frame = frames[0]["id"]

    def evaluate(self, expression):
        return self._session.ask("evaluate", expression=expression, frameId=self._frame)["result"]

    def resume(self):
        self._session.send("continue", threadId=self._thread)

    def step_over(self):
        self._session.send("next", threadId=self._thread)

    def step_into(self):
        self._session.send("stepIn", threadId=self._thread)


class DapClient:
    def __init__(self, takes_start_debugging=False):
        """VS Code takes that request. Other clients get the event debugpyAttach."""
        self.takes_start_debugging = takes_start_debugging
        self.stops, self.sessions, self.breakpoints = queue.SimpleQueue(), [], {}

    @property
    def console(self):
        """That of the latest session, which a stop selects."""
        return self.sessions[-1].raw.decode()

    def threads(self, process):
        return [thread["name"] for thread in self.sessions[process].ask("threads")["threads"]]

    def pause(self):
        """Until there has been a stop, the first session is the selected one."""
        self.sessions[0].ask("pause", threadId=1)

    def attach(self, configuration):
        address = configuration["connect"]
        stream = socket.create_connection((address["host"], address["port"]))
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        files = stream.makefile("rb"), stream.makefile("wb", buffering=0)
        Session(self, *files, lambda: stream.shutdown(socket.SHUT_RDWR)).start(
            "attach", configuration
        )

    def attach_as(self, options):
        """`options` are those of PyCharm's attach configuration."""
        host, _, port = options["remoteAddress"].rpartition(":")
        mapping = {name: options[name] for name in ("localRoot", "remoteRoot")}
        address = {"host": host, "port": int(port)}
        self.attach({"connect": address, "pathMappings": [mapping], "justMyCode": False})
        return self

    def set_breakpoint(self, file, line, condition=None, log=None):
        fields = {"line": line, "condition": condition, "logMessage": log and f"Log: {{{log}}}"}
        self.breakpoints[file, line] = {name: value for name, value in fields.items() if value}
        self._tell(file)

    def remove_breakpoint(self, file, line):
        del self.breakpoints[file, line]
        self._tell(file)

    def close(self):
        for session in self.sessions:
            with suppress(OSError):
                session.hang_up()

    def _tell(self, file):
        for replies in [session.send_breakpoints(file) for session in self.sessions][-1:]:
            replies.get(timeout=PATIENCE)


class AdapterLaunch(Launch):
    """A launch configuration, started through debugpy's own adapter."""

    def __init__(self, adapter, configuration, client, env=os.environ):
        self.ide = self.client = client
        self.process = subprocess.Popen(
            adapter,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=env,
        )
        self._reader = threading.Thread(target=self.process.wait, daemon=True)
        self._reader.start()
        Launch.running.append(self)
        self._root = Session(
            client, self.process.stdout, self.process.stdin, self.process.stdin.close
        )
        self.raw = self._root.raw
        self._root.start("launch", configuration)

    @property
    def status(self):
        _ = super().status  # waits for the adapter, whose own status says nothing
        return self._root.exit_code

    def press_stop(self):
        """A second Stop would send `disconnect`, which kills."""
        self._root.send("terminate")

    def close(self):
        if self._root.exit_code is None:
            self.press_stop()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(20)
        self.client.close()
        super().close()
