"""HTTP servers on loopback: a package index, a download site, or a trap for stray calls."""

import functools
import threading
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from socketserver import BaseRequestHandler


def serving(folder):
    return _running(functools.partial(SimpleHTTPRequestHandler, directory=folder))


@contextmanager
def _running(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


@contextmanager
def counting():
    """Give an address, and a list that gains an item for each connection to it."""
    connections = []

    class Handler(BaseRequestHandler):
        def handle(self):
            connections.append(self.request.recv(200))

    with _running(Handler) as address:
        yield address, connections
