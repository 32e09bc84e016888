"""PyCharm's side of pydevd's protocol. Like the IDE, it applies the path mappings itself."""

import ast
import itertools
import queue
import socket
import threading
import xml.etree.ElementTree as ET
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

RUN, SUSPENDED, RESUME, STEP_INTO, STEP_OVER, STEP_OUT = 101, 105, 106, 107, 108, 109
SET_BREAKPOINT, REMOVE_BREAKPOINT, EVALUATE, GET_FRAME, ON_EXCEPTION = 111, 112, 113, 114, 122
LIST_THREADS, GET_VARIABLE, CHANGE_VARIABLE, VERSION = 102, 110, 117, 501
OUTPUT, GET_ARRAY, TABLE, IMAGE = 116, 143, 211, 213
PATIENCE = 60


class Connection:
    def __init__(self, server, stream):
        self.server, self.stream = server, stream
        self._sequence = itertools.count(1, 2)
        self._replies = {}
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        threading.Thread(target=self._read, daemon=True).start()

    def send(self, command, *fields):
        number, text = next(self._sequence), "\t".join(map(str, fields))
        self._replies[number] = queue.SimpleQueue()
        with suppress(OSError):
            self.stream.sendall(f"{command}\t{number}\t{text}\n".encode())
        return self._replies[number]

    def ask(self, command, *fields):
        return self.send(command, *fields).get(timeout=PATIENCE)

    def close(self):
        with suppress(OSError):
            self.stream.shutdown(socket.SHUT_RDWR)
        self.stream.close()

    def _read(self):
        with suppress(OSError), self.stream.makefile("rb") as lines:
            for line in lines:
                command, number, text = line.decode().rstrip("\n").split("\t", 2)
                if int(command) == SUSPENDED:
                    self.server.stops.put(Stop(self, ET.fromstring(unquote(text)).find("thread")))
                elif int(command) == OUTPUT:
                    self.server.console += unquote(ET.fromstring(unquote(text)).find("io").get("s"))
                elif int(number) in self._replies:
                    self._replies[int(number)].put(unquote(text))


class Stop:
    def __init__(self, connection, thread):
        self._connection, self._thread = connection, thread.get("id")
        self.reason = int(thread.get("stop_reason"))
        self.message = unquote(thread.get("message", ""))  # of a logpoint
        frames = thread.findall("frame")
        self._frame = frames[0].get("id")
        self.files = [connection.server.to_local(unquote(frame.get("file"))) for frame in frames]
        self.file, self.line = self.files[0], int(frames[0].get("line"))
        self.function = unquote(frames[0].get("name"))

    def evaluate(self, expression):
        """Give the value as the IDE would show it, without its type."""
        reply = self._connection.ask(
            EVALUATE, self._thread, self._frame, "FRAME", expression, 0, ""
        )
        return _shown(ET.fromstring(reply).find("var"))

    def variables(self):
        reply = self._connection.ask(GET_FRAME, self._thread, self._frame, "FRAME", 0)
        return _listed(reply)

    def open(self, *path):
        """Expand a value in the Variables pane."""
        reply = self._connection.ask(GET_VARIABLE, self._thread, self._frame, "FRAME", 0, *path)
        return _listed(reply)

    def expression_of(self, *path):
        """Of a value in the Variables pane, as PyDebugValue builds it for the views."""
        text = path[0]
        for name in path[1:]:
            kind = self.evaluate(f"type({text}).__name__")
            text += (
                f"[{name.partition(' (')[0]}]" if kind in ("dict", "list", "tuple") else f".{name}"
            )
        return text

    def view_as_array(self, expression):
        where = (self._thread, self._frame, "FRAME", 0, expression)
        return self._connection.ask(GET_ARRAY, 0, 0, -1, -1, "%", *where)

    def view_as_table(self, expression):
        return self._connection.ask(TABLE, self._thread, self._frame, expression, "SLICE")

    def view_as_image(self, expression):
        command = (self._thread, self._frame, expression, "IMAGE_START_CHUNK_LOAD")
        return self._connection.ask(IMAGE, *command)

    def set_value(self, name, expression):
        self._connection.ask(CHANGE_VARIABLE, self._thread, self._frame, "FRAME", name, expression)

    def resume(self):
        self._connection.send(RESUME, self._thread)

    def step_over(self):
        self._connection.send(STEP_OVER, self._thread)

    def step_out(self):
        self._connection.send(STEP_OUT, self._thread)

    def step_into(self):
        self._connection.send(STEP_INTO, self._thread)


def _listed(reply):
    return {unquote(var.get("name")): _shown(var) for var in ET.fromstring(reply).iter("var")}


def _shown(var):
    return unquote(var.get("value", "")).removeprefix(f"{unquote(var.get('type', ''))}: ")


def _function_around(file, line):
    nodes = ast.walk(ast.parse(file.read_bytes()))  # from the outside in
    functions = (node for node in nodes if isinstance(node, ast.FunctionDef))
    return [None, *(f.name for f in functions if f.lineno <= line <= f.end_lineno)][-1]


class DebugServer:
    """Or the IDE's own debugger, which has a connection for each process."""

    def __init__(self, port=0, mappings=None):
        self.mappings = mappings or {}  # remote to local
        self.stops = queue.SimpleQueue()
        self.connections = []
        self.console = ""  # what comes through the debugger
        self.breakpoints = {}
        self._listener = socket.create_server(("127.0.0.1", port))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        for connection in self.connections:
            connection.close()

    def to_local(self, remote):
        for root, local in self.mappings.items():
            if remote.startswith(f"{root}/"):
                return Path(local, remote.removeprefix(f"{root}/"))
        return Path(remote)

    def to_remote(self, file):
        for root, local in self.mappings.items():
            if file.is_relative_to(local):
                return f"{root}/{file.relative_to(local).as_posix()}"
        return str(file)

    def set_breakpoint(self, file, line, condition=None, log=None):
        place = ("python-line", self.to_remote(file), line, _function_around(file, line))
        fields = (*place, "NONE" if log else "THREAD", condition, log)
        self.breakpoints[file, line] = fields
        self._tell(SET_BREAKPOINT, fields)

    def remove_breakpoint(self, file, line):
        self._tell(REMOVE_BREAKPOINT, self.breakpoints.pop((file, line))[:3])

    def pause(self):
        """As the IDE's Pause does: the last process's main thread, and all of any other's."""
        for connection in self.connections:
            for thread in ET.fromstring(connection.ask(LIST_THREADS)).iter("thread"):
                if connection is not self.connections[-1] or thread.get("name") == "MainThread":
                    connection.send(SUSPENDED, thread.get("id"))

    def threads(self, process):
        listed = ET.fromstring(self.connections[process].ask(LIST_THREADS))
        return [unquote(thread.get("name")) for thread in listed.iter("thread")]

    def settle(self):
        """Return once pydevd has taken in all that was sent."""
        self.connections[-1].ask(LIST_THREADS)

    def _tell(self, command, fields):
        for connection in self.connections:
            connection.send(command, *fields)

    def _accept(self):
        with suppress(OSError, queue.Empty):
            while True:
                connection = Connection(self, self._listener.accept()[0])
                connection.ask(VERSION, "0.1", "UNIX")
                self.connections.append(connection)
                for fields in list(self.breakpoints.values()):
                    connection.send(SET_BREAKPOINT, *fields)
                connection.send(ON_EXCEPTION, "python-BaseException", None, None, 0, 1, 0)
                connection.send(RUN)
