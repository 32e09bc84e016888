"""The tool as a wheel and from a git URL, away from this checkout."""

import os
import subprocess
import sys

import pytest

from stand_ins.engine import assert_in_a_container
from stand_ins.environments import BIN, TEMPLATE
from stand_ins.launch import Launch
from stand_ins.project import GIT, WAYS, Project, commit_all, cookiecutter, free_port
from stand_ins.repository import contents, repository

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
    assert contents(team / "tfsm") == contents(generated / "tfsm")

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
    upstream.write(f"{TEMPLATE.name}/tfsm/added.py", "")
    (upstream / TEMPLATE.name / ".run/Doctor.run.xml").unlink()
    commit_all(upstream.folder)

    project = Project(tmp_path / "new/mnist-debug")
    project.env |= WITH_UV
    project.edit("tfsm/commands/train.py", "\nfrom", "\n# mine\nfrom")
    (project / ".run/Tests.run.xml").unlink()
    project.tfsm("update").ends(0, "2 files written, 1 removed")
    assert (project / "tfsm/added.py").exists() and not (project / ".run/Tests.run.xml").exists()
    assert "# mine" in (project / "tfsm/commands/train.py").read_text()
    project.tfsm("update", "--from", (tmp_path / "gone").as_uri()).ends(1, "Could not fetch")
