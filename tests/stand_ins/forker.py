"""Run each job in a fork of one process that has imported TensorFlow, as a spare container has.

The import is half of a test's time. `serve ADDRESS` is that process, and `run ADDRESS JOB` stands
for one fork: it lends its output, ends with its status, and takes it along if it is killed.
"""

import os
import select
import signal
import socket
import sys
from pathlib import Path


def serve(server, address):
    from tfsm.hook.boot import preload, runner
    from tfsm.hook.protocol.job import Job

    spare = preload.Spare({})
    spare.prepare()
    server.bind(address)
    server.listen()
    print("Ready", flush=True)
    while server in select.select([server, sys.stdin], [], [])[0]:  # until the tests have ended
        with server.accept()[0] as client:
            file, [output], *_ = socket.recv_fds(client, 4096, 1)
            if not (child := os.fork()):
                os.dup2(output, 1)
                os.dup2(output, 2)
                job = Job.from_json(Path(file.decode()).read_bytes())
                spare.accept(job)
                os._exit(runner.run(job))
            os.close(output)
            report(child, client)


def report(child, client):
    while not select.select([client], [], [], 0.02)[0]:
        ended, status = os.waitpid(child, os.WNOHANG)
        if ended:
            return client.sendall(b"%d" % os.waitstatus_to_exitcode(status))
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)


def run(connection, address, file):
    connection.connect(address)
    socket.send_fds(connection, [file.encode()], [1])
    sys.exit(int(connection.recv(16)))


if __name__ == "__main__":
    {"serve": serve, "run": run}[sys.argv[1]](socket.socket(socket.AF_UNIX), *sys.argv[2:])
