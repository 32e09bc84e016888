"""The link's end in the container: joins the debugger's socket to standard input and output.

It runs as a script, on the standard library of Python 3.9.
"""

import os
import socket
import sys
import threading
import time

PORT = 45678  # on the container's own loopback
READY, CONNECTED = b"R", b"C"
CHUNK = 65536


def meet_debugger(debugger: str) -> socket.socket:
    """pydevd calls in, also the one inside a debugpy that joins a session. Else debugpy waits."""
    if debugger == "pydevd":
        with socket.create_server(("127.0.0.1", PORT)) as server:
            os.write(1, READY)
            return server.accept()[0]
    os.write(1, READY)
    while True:
        try:
            return socket.create_connection(("127.0.0.1", PORT))
        except ConnectionRefusedError:
            time.sleep(0.05)


def main() -> None:
    *saving_mark, debugger = sys.argv[1:]
    connection = meet_debugger(debugger)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    os.write(1, CONNECTED)

    def inward() -> None:
        while data := os.read(0, CHUNK):
            connection.sendall(data)
        # The IDE is gone. Hanging up resumes the script, which only one that saves may do.
        while not any(map(os.path.exists, saving_mark)):
            time.sleep(0.05)
        connection.shutdown(socket.SHUT_RDWR)

    threading.Thread(target=inward, daemon=True).start()
    while data := connection.recv(CHUNK):
        # debugpy holds a message's body back until its header is acknowledged: 40 ms each time.
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
