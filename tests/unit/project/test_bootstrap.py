"""Where dependencies go. test_click.py covers the first click into an empty .venv."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from stand_ins.environments import BIN, python_with


@pytest.mark.slow
def test_a_fresh_clone_gets_an_environment_and_no_other_changes(project, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "other"], check=True)
    before = set((tmp_path / "other").rglob("*"))
    project.python = tmp_path / "other" / BIN.name / Path(sys.executable).name
    project.env["PATH"] = os.pathsep.join([str(BIN), os.environ["PATH"]])  # uv is quicker
    project.edit_tool("project/bootstrap.py", '["sdk"]', "[]")  # it is large
    project.edit_tool("project/environments.py", "ALWAYS + SDK", "ALWAYS")
    assert "Creating .tfsm/venv" in project.tfsm("clean").ends(0, "Installing").output
    assert set((tmp_path / "other").rglob("*")) == before

    project.folder = project.folder.rename(tmp_path / "renamed")
    assert "Installing" not in project.tfsm("clean").ends(0).output


@pytest.mark.slow
def test_a_teams_older_python_hands_over_to_the_tools_own(project):
    made = [sys.executable, "-m", "venv", "--without-pip", project / ".tfsm/venv"]
    subprocess.run(made, check=True)
    [packages] = project.folder.glob(".tfsm/venv/**/site-packages")
    (packages / "these.pth").write_text(str(Path(pytest.__file__).parents[1]))
    project.python = python_with("2.15")
    project.tfsm("clean").ends(0, "Cleared")


def test_an_unsupported_python_gets_one_line(project):
    project.edit_tool("project/environments.py", "(3, 10), (3, 11), (3, 12), (3, 13)", "(3, 1)")
    [line] = project.tfsm("doctor").ends(2).output.splitlines()
    assert "need Python 3.10 to 3.13" in line and not (project / ".tfsm/venv").exists()
