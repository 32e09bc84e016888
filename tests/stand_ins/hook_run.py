"""Start the hook as a container does, on this machine. It is quicker, and takes any TensorFlow."""

import atexit
import dataclasses
import functools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from stand_ins import forker
from stand_ins.debug_server import DebugServer
from stand_ins.environments import REPOSITORY, SOURCE, python_with
from stand_ins.launch import Launch, line_of
from stand_ins.project import pydevd_folder
from tfsm.hook.boot import contract
from tfsm.hook.protocol.job import Job

SCRIPTS = REPOSITORY / "tests" / "scripts"
EXAMPLES = REPOSITORY / "docs" / "examples"


def start(folder, script, *breakpoints, tensorflow="2.21", debug=True, cold=False, **fields):
    """A breakpoint is a text in the script, or a file, a text and any condition and log.

    Cold, it imports TensorFlow.
    """
    ide = DebugServer() if debug else None
    for place in breakpoints:
        file, text, *details = place if isinstance(place, tuple) else (script, place)
        ide.set_breakpoint(file, line_of(file, text), *details)
    attached = {"debugger": "pydevd", "port": ide.port, "on_nan": "stop"} if debug else {}
    attached["all_rules"] = debug
    job = Job(
        script=script.name,
        source=str(script.parent),
        name="test",
        input_dir=str(folder / "input"),
        output_dir=str(folder),
        model_dir=str(folder / "model"),
        **attached | fields,
    )
    shutil.rmtree(job.input_dir, ignore_errors=True)
    contract.write_input_folder(job, "local_cpu")
    (folder / "job.json").write_text(json.dumps(dataclasses.asdict(job)))
    if cold or sys.platform != "linux":
        command = [python_with(tensorflow), "-u", SOURCE / "hook/__main__.py", "job"]
    else:
        command = [sys.executable, "-IS", forker.__file__, "run", _forker(tensorflow)[0]]
    return Launch([*command, folder / "job.json"], ide, env=_environment())


def results(run):
    """Of each scenario, once the run has ended well."""
    return dict(re.findall(r"Result of (\S+): (.*)", run.ends(0).output))


def _environment(*path):
    folders = os.pathsep.join(map(str, [*path, pydevd_folder()]))
    one_thread = dict.fromkeys(["TF_NUM_INTRAOP_THREADS", "OPENBLAS_NUM_THREADS"], "1")  # more spin
    return os.environ | one_thread | {"PYTHONPATH": folders, "TF_CPP_MIN_LOG_LEVEL": "2"}


@functools.cache
def _forker(tensorflow):
    """Give its address, and the process, which lives while its input is open."""
    address = Path(tempfile.mkdtemp(), "socket")
    atexit.register(shutil.rmtree, address.parent)
    process = subprocess.Popen(
        [python_with(tensorflow), "-u", forker.__file__, "serve", address],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=_environment(SOURCE.parent),
    )
    assert process.stdout.readline() == b"Ready\n"
    return address, process
