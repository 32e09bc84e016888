"""Find out whether a port is in use, without a connection that an IDE would take for a debuggee."""

import os
import socket


def is_taken(port: int) -> bool:
    # Only Linux counts a listener on all addresses against one on loopback.
    return not all(_can_bind(address, port) for address in ("127.0.0.1", ""))


def _can_bind(address: str, port: int) -> bool:
    """Nothing listens meanwhile."""
    with socket.socket() as probe:
        if os.name != "nt":  # so that the last run's closed connections do not count
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((address, port))
        except OSError:
            return False
    return True
