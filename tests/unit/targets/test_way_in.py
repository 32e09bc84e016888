"""The notice for a launcher that no IDE can reach. With no Docker, the run ends there."""

import os
import socket
import sys

import pytest

from stand_ins.debug_server import DebugServer
from stand_ins.launch import Launch
from stand_ins.project import pydevd_folder
from tfsm.link import ports

NOTICE = "No debugger that takes subprocesses runs this command"


@pytest.fixture
def project(project):
    project.env["PATH"] = ""
    return project


def test_it_comes_once_and_before_the_install(project):
    project.python = sys._base_executable
    project.env |= {"PIP_NO_INDEX": "1", "PYTHONNOUSERSITE": "1"}
    project.edit_tool("project/environments.py", '"tomli', '"absent-package", "tomli')
    output = project.tfsm("debug").ends(1, "Could not install").output
    assert output.count(NOTICE) == 1 and output.index(NOTICE) < output.index("Installing")
    assert f"no Debug Server listens on port {project.port}" in output


def test_there_is_none_with_a_listener_which_is_left_alone(project):
    with socket.create_server(("127.0.0.1", project.port)) as server:
        assert NOTICE not in project.tfsm("debug").ends(1, "Docker is not installed").output
        server.setblocking(False)
        pytest.raises(BlockingIOError, server.accept)
    assert not ports.is_taken(project.port)


@pytest.mark.parametrize("line", ['debugger = "debugpy"', "debugger='debugpy'  # mine"])
def test_there_is_none_where_the_launcher_listens(project, line):
    project.edit("tfsm.toml", 'debugger = "pydevd"', line)
    assert NOTICE not in project.tfsm("debug").ends(1, "Listening on port").output


@pytest.mark.parametrize("options", [["--multiprocess"], []])
def test_a_debugger_counts_if_it_takes_subprocesses(project, options):
    ide = DebugServer()
    pydevd = [
        pydevd_folder() / "pydevd.py",
        *options,
        "--client",
        "127.0.0.1",
        "--port",
        str(ide.port),
    ]
    command = [project.python, *pydevd, "--file", project / "tfsm/__main__.py", "debug"]
    run = Launch(command, ide, cwd=project.folder, env=os.environ | project.env)
    assert (NOTICE in run.ends(1, "Docker is not installed").output) == (not options)
