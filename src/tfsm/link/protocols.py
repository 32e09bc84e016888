"""The little of each debug protocol that the link speaks itself."""

import json
import re
import threading
from collections.abc import Callable
from typing import Any
from urllib.parse import quote


class Pydevd:
    """Lines of a command, a sequence number and a text."""

    GOODBYE = re.compile(rb"129\t")
    STOP = re.compile(rb"105\t")
    START = re.compile(rb"101\t")  # the IDE has sent its breakpoints
    PAUSE = b"105\t0\t*\n"

    def length_of_first(self, data: bytearray) -> int:
        """0 while that message is not whole."""
        return data.find(b"\n") + 1

    def is_for_us(self, message: bytes) -> bool:
        """The answer to our PAUSE, which this protocol does not give."""
        return False

    def output(self, text: str) -> bytes:
        return b"116\t0\t%s\n" % quote(f'<xml><io s="{quote(text)}" ctx="1"/></xml>').encode()


def dap(**fields: Any) -> bytes:
    body = json.dumps({"seq": 0} | fields).encode()
    return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)


def from_dap(message: bytes) -> dict[str, Any]:
    return dict(json.loads(message.partition(b"\r\n\r\n")[2]))


class Dap(Pydevd):
    """JSON after a header. In a value, the quotation marks of these patterns would be escaped."""

    GOODBYE = re.compile(rb'(?s).*"event": ?"(terminated|exited)"')
    STOP = re.compile(rb'(?s).*"event": ?"stopped"')
    START = re.compile(rb'(?s).*"command": ?"configurationDone"')
    PAUSE = dap(type="request", command="pause", arguments={"threadId": "*"})

    def length_of_first(self, data: bytearray) -> int:
        header = re.match(rb"(?s).*?Content-Length: (\d+).*?\r\n\r\n", data)
        length = header.end() + int(header[1]) if header else 0
        return length if length <= len(data) else 0

    def is_for_us(self, message: bytes) -> bool:
        return b'"request_seq": 0,' in message

    def output(self, text: str) -> bytes:
        return dap(type="event", event="output", body={"category": "stdout", "output": text})


class Outlet:
    """One direction of a link. It writes whole messages, so that ours can go between them."""

    def __init__(self, protocol: Pydevd, write: Callable[[bytes], object]) -> None:
        self._protocol, self._write = protocol, write
        self._held, self._lock = bytearray(), threading.Lock()

    def split(self, data: bytes) -> list[bytes]:
        """The messages that are whole, now that this has come."""
        self._held += data
        messages = []
        while length := self._protocol.length_of_first(self._held):
            messages.append(bytes(self._held[:length]))
            del self._held[:length]
        return messages

    def send(self, message: bytes) -> None:
        with self._lock:
            self._write(message)
