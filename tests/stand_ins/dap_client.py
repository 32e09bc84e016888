"""The free PyCharm's side of a DAP attach."""

import itertools
import json
import queue
import socket
import threading
from collections import defaultdict
from contextlib import suppress

from stand_ins.launch import PATIENCE, line_of


class DapClient:
    def __init__(self, options, breakpoints):
        """`options` are those of the attach configuration."""
        host, _, port = options["remoteAddress"].rpartition(":")
        self._stream = socket.create_connection((host, int(port)))
        self._sequence = itertools.count(1)
        self._inbox = defaultdict(queue.SimpleQueue)
        threading.Thread(target=self._read, daemon=True).start()
        self.ask("initialize", adapterID="debugpy", linesStartAt1=True, pathFormat="path")
        mapping = {name: options[name] for name in ("localRoot", "remoteRoot")}
        self._send("attach", pathMappings=[mapping], justMyCode=False)
        self.event("initialized")
        for file, texts in breakpoints.items():
            self.set_breakpoints(file, *texts)
        self.ask("setExceptionBreakpoints", filters=["uncaught"])
        self.ask("configurationDone")

    def set_breakpoints(self, file, *texts):
        lines = [{"line": line_of(file, text)} for text in texts]
        self.ask("setBreakpoints", source={"path": str(file)}, breakpoints=lines)

    def next_stop(self):
        """Give the top frame."""
        self._thread = self.event("stopped")["threadId"]
        self._frame = self.ask("stackTrace", threadId=self._thread)["stackFrames"][0]
        return self._frame["source"]["path"], self._frame["line"]

    def evaluate(self, expression):
        return self.ask("evaluate", expression=expression, frameId=self._frame["id"])["result"]

    def resume(self):
        self.ask("continue", threadId=self._thread)

    def event(self, name):
        return self._inbox[name].get(timeout=PATIENCE).get("body")

    def ask(self, command, **arguments):
        reply = self._send(command, **arguments).get(timeout=PATIENCE)
        assert reply["success"], reply
        return reply.get("body")

    def _send(self, command, **arguments):
        number = next(self._sequence)
        replies = self._inbox[number]
        message = {"seq": number, "type": "request", "command": command, "arguments": arguments}
        body = json.dumps(message).encode()
        self._stream.sendall(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        return replies

    def _read(self):
        with suppress(OSError), self._stream, self._stream.makefile("rb") as stream:
            while header := stream.readline():
                stream.readline()
                message = json.loads(stream.read(int(header.split()[1])))
                self._inbox[message.get("event") or message.get("request_seq")].put(message)
