"""The tool as a wheel and from a git URL, away from this checkout."""

import os
import subprocess
import sys

import pytest

from stand_ins.engine import assert_in_a_container
from stand_ins.environments import BIN, TEMPLATE
from stand_ins.launch import Launch
from stand_ins.project import GIT, WAYS, Project, commit_all, cookiecutter, free_port
from stand_ins.repository import repository
from tfsm.scaffold import home

pytestmark = pytest.mark.slow
WITH_UV = {"PATH": os.pathsep.join([str(BIN), os.environ["PATH"]]), "PYTHONPATH": ""}


def uvx(source, *arguments, cwd):
    command = [BIN / "uv", "tool", "run", "--python", sys.executable, "--from", source, "tfsm"]
    return Launch([*command, *arguments], cwd=cwd, env=os.environ | WITH_UV)


@pytest.mark.parametrize(("kind", "way"), [("wheel", "debug-server"), ("git", "vs-code")])
def test_the_first_click_stops_in_the_teams_code(template, generated, image, tmp_path, kind, way):
    source = f"git+{template.as_uri()}"
    if kind == "wheel":
        subprocess.run([BIN / "uv", "build", "-q", "-o", tmp_path, template], check=True)
        [source] = tmp_path.glob("*.whl")
    team = repository(tmp_path / "acme")
    uvx(source, "train", cwd=team.folder).ends(2, "`tfsm init` adds")
    options = ["--yes", "--image", image, "--port", str(free_port())]
    uvx(source, "init", *options, cwd=team.folder).ends(0, "click Debug")
    assert (team / "tfsm/tfsm.zip").read_bytes() == (generated / "tfsm/tfsm.zip").read_bytes()
    team.tfsm("--version").ends(0, f"(commit {home.commit(template)})")

    subprocess.run([sys.executable, "-m", "venv", "--without-pip", team / ".venv"], check=True)
    theirs = set((team / ".venv").rglob("*"))
    team.env |= WITH_UV
    if kind == "wheel":  # the other is spared the install
        team.python = team / ".venv" / BIN.name / os.path.basename(sys.executable)
    layer = ("src/acme/model.py", "return rows * 2")
    click = WAYS[way](team, "--", "fit", "--amp", breakpoints=[layer])
    stop = click.next_stop(seconds=240)
    assert stop.file == team / layer[0]
    assert stop.evaluate("float(rows.numpy().sum())") == "10.0"
    assert_in_a_container(stop, team)
    stop.resume()
    click.ends(0, "RESULT ['fit', '--amp']")
    assert "source folder" not in click.output
    assert set((team / ".venv").rglob("*")) == theirs
    if kind == "wheel":
        uvx(source, "clean", "--yes", cwd=team.folder).ends(0, "logs of 1 runs")
    else:
        team.tfsm("clean", "--yes").ends(0)


def test_a_project_fetches_its_update_from_where_it_came(template, tmp_path):
    subprocess.run([*GIT, "clone", "-q", template, tmp_path / "upstream"], check=True)
    upstream = Project(tmp_path / "upstream")
    cookiecutter(f"git+{upstream.folder.as_uri()}", tmp_path / "new").ends(0)
    upstream.edit("src/tfsm/commands/cli.py", "Run and debug", "A newer template")
    (upstream / TEMPLATE.name / ".run/Doctor.run.xml").unlink()
    commit_all(upstream.folder)

    project = Project(tmp_path / "new/mnist-debug")
    project.env |= WITH_UV
    project.edit("pyproject.toml", '"numpy', '"mine", "numpy')
    (project / ".run/Tests.run.xml").unlink()
    project.tfsm("update").ends(0, "3 files written, 1 removed")
    project.tfsm("--help").ends(0, "A newer template")
    assert "mine" in (project / "pyproject.toml").read_text()
    assert not (project / ".run/Tests.run.xml").exists()
    assert len(list(project.folder.glob(".tfsm/tool/*"))) == 2
    project.tfsm("clean").ends(0)
    assert len(list(project.folder.glob(".tfsm/tool/*"))) == 1
    project.tfsm("update", "--from", (tmp_path / "gone").as_uri()).ends(1, "Could not fetch")
