"""Where dependencies go. test_click.py covers the first click into an empty .venv."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import tomli

from stand_ins.environments import BIN, python_with
from stand_ins.launch import Launch
from tfsm.project import environments


@pytest.mark.slow
def test_a_fresh_clone_gets_a_venv_and_no_other_environment_changes(project, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "other"], check=True)
    before = set((tmp_path / "other").rglob("*"))
    project.python = tmp_path / "other" / BIN.name / Path(sys.executable).name
    project.env["PATH"] = os.pathsep.join([str(BIN), os.environ["PATH"]])  # uv is quicker
    project.edit("pyproject.toml", '    "sagemaker-train>=1.27,<2",\n', "")  # it is large
    project.edit("tfsm/project/environments.py", '"sagemaker-train>=1.27,<2", ', "")
    assert "Creating .venv" in project.tfsm("clean").ends(0, "Installing").output
    assert set((tmp_path / "other").rglob("*")) == before

    [command] = project.folder.glob(".venv/*/tfsm*")
    Launch([command, "--help"]).ends(0, "doctor")
    project.folder = project.folder.rename(tmp_path / "renamed")
    assert "Installing" not in project.tfsm("clean").ends(0).output


@pytest.mark.slow
def test_a_teams_older_python_hands_over_to_the_tools_own(project):
    (project / "pyproject.toml").unlink()
    made = [sys.executable, "-m", "venv", "--without-pip", project / ".tfsm/venv"]
    subprocess.run(made, check=True)
    [packages] = project.folder.glob(".tfsm/venv/**/site-packages")
    (packages / "these.pth").write_text(str(Path(pytest.__file__).parents[1]))
    project.python = python_with("2.15")
    project.tfsm("clean").ends(0, "Cleared")


def test_an_unsupported_python_gets_one_line(project):
    project.edit("tfsm/project/environments.py", "PYTHONS = [", "PYTHONS = [] and [")
    [line] = project.tfsm("doctor").ends(2).output.splitlines()
    assert "need Python 3.10 to 3.13" in line and not (project / ".venv").exists()


def test_a_generated_pyproject_lists_what_the_tool_declares(generated):
    table = tomli.loads((generated / "pyproject.toml").read_text())["project"]
    assert set(table["dependencies"]) == {*environments.ALWAYS, *environments.SDK, "pytest>=8"}
    extras = {"process": environments.PROCESS, "tensorboard": environments.TENSORBOARD}
    assert table["optional-dependencies"] == extras
