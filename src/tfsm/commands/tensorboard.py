"""Open the latest run in TensorBoard."""

import os
import socket
import subprocess
import time
import webbrowser
from pathlib import Path

from tfsm.common import not_pydevd
from tfsm.common.errors import TfsmError, UsageError
from tfsm.hook.protocol.console import say
from tfsm.hook.protocol.job import DUMP_FOLDER
from tfsm.project import script_packages
from tfsm.project.outputs import finished


def show(project: Path, port: int, browser: bool) -> int:
    outputs = finished(project)
    if not outputs:
        raise UsageError("There is no run to show. Make one: tfsm train --dump FULL_HEALTH")
    dump = outputs[-1] / DUMP_FOLDER
    folder, page = (dump, "#debugger-v2") if dump.is_dir() else (outputs[-1], "")
    if not page:
        say("The latest run has no recording for Debugger V2. --dump FULL_HEALTH makes one.")
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError):
        raise UsageError(f"Port {port} cannot be used. Choose another with --port.") from None
    script_packages.ensure_tensorboard(project)

    # TensorBoard would expand a $ in a path, so it is started inside the folder.
    options = ["--logdir=.", "--host=127.0.0.1", f"--port={port}", "--load_fast=false"]
    command = not_pydevd.command("tensorboard.main", *options)
    quiet = {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0"}
    with subprocess.Popen(command, cwd=folder, env=os.environ | quiet) as server:
        try:
            _await(server, port)
            address = f"http://127.0.0.1:{port}/{page}"
            say(f"Showing {outputs[-1].name} at {address}")
            if browser:
                webbrowser.open(address)
            return server.wait()
        finally:
            server.kill()


def _await(server: "subprocess.Popen[bytes]", port: int) -> None:
    while server.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.2)
    raise TfsmError("TensorBoard did not start. The lines above say why.")
