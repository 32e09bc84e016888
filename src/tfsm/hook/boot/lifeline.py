"""Run by `docker exec`: hands its input and output to the supervisor, then reports the status."""

import socket
import sys

ADDRESS = "\0tfsm-lifeline"  # an abstract socket, private to the container


def main() -> None:
    with socket.socket(socket.AF_UNIX) as supervisor:
        supervisor.connect(ADDRESS)
        socket.send_fds(supervisor, [b"."], [0, 1])
        sys.stderr.buffer.write(supervisor.recv(64))


if __name__ == "__main__":
    main()
