"""A local container's main process: it runs one job, for as long as the lifeline holds."""

from __future__ import annotations

import json
import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO

from ..debugger import attach
from ..files import folders
from ..protocol import diagnostics, timeouts
from ..protocol.diagnostics import swallowed
from ..protocol.job import OUTPUT, READY_WORD, Job
from . import lifeline, ownership, pack_sources, runner
from .stopper import Stopper

LIFELINE_SECONDS = timeouts.seconds("launcher")  # a launcher that has not come by then is dead


def serve(
    patience: float = LIFELINE_SECONDS,
    prepare: Callable[[], None] = attach.prepare,
    accept: Callable[[Job], None] = lambda _: None,
) -> int:
    """`prepare` runs in the script's process while it waits for the job, and `accept` after."""
    started = time.time()
    diagnostics.write_to(os.path.join(OUTPUT, diagnostics.FILE))
    host = os.environ["SM_CURRENT_HOST"]
    stopper = Stopper(Path(OUTPUT), host)
    ownership.hand_back(ownership.DRIVERS)
    to_worker, to_supervisor = socket.socketpair()
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(lifeline.ADDRESS)
        server.listen()
        stopper.worker = worker = os.fork()
        if not worker:
            server.close()
            to_worker.close()
            os.setsid()
            prepare()
            job = _receive_job(to_supervisor)
            folders.copy(job, "A write from C code or from another program fails.")
            folders.note_code(job)
            accept(job)
            stopper.watch_handlers()
            return runner.run(job)
        to_supervisor.close()
        packers = socket.socket(socket.AF_UNIX)
        packers.bind(pack_sources.ADDRESS)
        packers.listen()
        identity = [host, socket.gethostname(), sys.executable]
        print(READY_WORD, json.dumps(identity), flush=True)
        # The launcher comes once the last host is up.
        server.settimeout(patience * int(os.environ["SM_HOST_COUNT"]))
        try:
            connection, _ = server.accept()
        except socket.timeout:
            stopper.kill()
            ownership.of_debuggers()
            return 1

    orders_fd, output_fd = socket.recv_fds(connection, 1, 2)[1]
    orders = open(orders_fd, "rb")  # noqa: SIM115
    order = orders.readline()
    if not order.strip():
        return 1
    job = Job.from_json(order)
    stdin_fd, keys_fd = os.pipe()
    with swallowed("give the job to its process", OSError), to_worker:  # it may have crashed
        socket.send_fds(to_worker, [b"."], [stdin_fd, output_fd])
        to_worker.sendall(order)
    os.close(stdin_fd)
    stopper.console = output_fd
    keys = open(keys_fd, "wb", buffering=0)  # noqa: SIM115
    if not job.tfdbg:
        keys.close()
    follower = threading.Thread(target=_follow, args=(orders, keys, stopper))
    follower.start()

    status = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
    was_stopped = stopper.has_begun
    stopper.kill()
    folders.keep_written(job, host)
    ownership.after(job, started)
    stopper.remove_mark()
    with swallowed("report the exit status", OSError):
        connection.sendall(b"status %d" % (128 - status if status < 0 else status))
    follower.join()
    if job.is_copying and not was_stopped:
        _await_packer(packers)
    return 0


def _await_packer(server: socket.socket) -> None:
    server.settimeout(LIFELINE_SECONDS)
    with swallowed("wait for the copy of the sources", OSError):
        server.accept()[0].recv(1)


def _receive_job(supervisor: socket.socket) -> Job:
    """It comes with the input and the output to use."""
    with supervisor, supervisor.makefile("rb") as stream:
        stdin_fd, output_fd = socket.recv_fds(supervisor, 1, 2)[1]
        job = Job.from_json(stream.readline())
    for standard, descriptor in enumerate((stdin_fd, output_fd, output_fd)):
        os.dup2(descriptor, standard)
    os.close(stdin_fd)
    os.close(output_fd)
    return job


def _follow(orders: IO[bytes], keys: IO[bytes], stopper: Stopper) -> None:
    """Pass on what the user types. An empty line is a Stop, and so is the lifeline's end."""
    with swallowed("read the lifeline", OSError):
        for line in orders:
            if not line.strip():
                stopper.begin()
                continue
            with swallowed("pass on what was typed", OSError):
                if typed := bytes.fromhex(json.loads(line)):
                    keys.write(typed)
                else:
                    keys.close()
    if not stopper.begin():
        stopper.kill()
