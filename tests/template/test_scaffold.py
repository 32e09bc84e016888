"""A new project, as the home of a team's own code."""

import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
import tomli
import yaml

from stand_ins.environments import BIN, LOCKS, TEMPLATE, make_environment
from stand_ins.launch import Launch
from stand_ins.project import GIT, Project, commit_all, cookiecutter
from stand_ins.repository import contents
from tfsm.project import environments


def run_workflow(project, tools, installs):
    """Its steps as they are written. Give what they print."""
    [job] = yaml.safe_load((project / ".github/workflows/ci.yml").read_text())["jobs"].values()
    steps = [step["run"] for step in job["steps"] if "run" in step]
    script = "\n".join(step for step in steps if installs or "pip install" not in step)
    env = os.environ | {"PATH": os.pathsep.join([str(tools), os.environ["PATH"]])}
    run = Launch(["sh", "-ec", script], cwd=project.folder, env=env)
    run.process.wait(550)
    return run.ends(0).output


@pytest.mark.slow
def test_the_samples_workflow_passes_and_it_resumes(project):
    assert "2 passed" in run_workflow(project, BIN, installs=False)
    second = project.tfsm("train", "--target", "process", "--resume", "last", "--", "--epochs", "2")
    assert "Epoch 1/2" not in second.ends(0, "Epoch 2/2").output


@pytest.mark.slow
def test_with_no_sample_it_passes_and_holds_no_trace_of_one(template, tmp_path, command):
    cookiecutter(template, tmp_path / "new", "sample=none", "project_name=Churn").ends(
        0, "train.py"
    )
    project = Project(tmp_path / "new/churn")
    files = contents(project.folder)
    del files["tfsm/tfsm.zip"]
    assert not [name for name in files if re.search(rb"(?i)mnist", name.encode() + files[name])]
    assert "2 passed" in run_workflow(project, BIN, installs=False)
    command(project.folder, "update")
    assert not (project / "fetch_mnist.py").exists()


@pytest.mark.slow
def test_a_fresh_clone_installs_and_passes_its_workflow_and_pre_commit(project, tmp_path):
    commit_all(project.folder, force=False)
    subprocess.run([*GIT, "clone", "-q", project.folder, tmp_path / "clone"], check=True)
    clone, tools = (
        Project(tmp_path / "clone"),
        make_environment(tmp_path / "v", sys.executable, "pip"),
    )
    assert "2 passed" in run_workflow(clone, tools.parent, installs=True)
    untidy = clone.write("training/untidy.py", "x=1")
    hooks = [tools.with_name("pre-commit"), "run", "--files", untidy]
    env = os.environ | {"PRE_COMMIT_HOME": str(tmp_path / "hooks")}
    Launch(hooks, cwd=clone.folder, env=env).ends(0, "ruff format")
    assert untidy.read_text() == "x = 1\n"


def test_a_teams_own_modules_take_the_samples_place(project, generated):
    project.write("training/helpers.py", "def f(): return 1")
    project.write("training/train.py", "from helpers import f")
    project.write("tests/test_mine.py", "def test_import():\n    import train")
    project.set(script='"training/train.py"')
    for name in ("training/mnist_tf2.py", "data/mnist.npz", "fetch_mnist.py"):
        (project / name).unlink()
    Launch([BIN / "pytest"], cwd=project.folder).ends(0, "1 passed, 2 skipped")

    shutil.copytree(generated / ".venv", project / ".venv", symlinks=True)  # what an editor asks
    subprocess.run([project / ".venv/bin/python", "-I", "-c", "import helpers"], check=True)
    subprocess.run([BIN / "uv", "build", "-q", "--wheel"], cwd=project.folder, check=True)
    [wheel] = project.folder.glob("dist/*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert {name for name in names if ".dist-info" not in name} == {"helpers.py", "train.py"}


def test_git_tracks_the_sample_and_no_other_data(project):
    project.write("data/customers.parquet", "")
    commit_all(project.folder, force=False)
    tracked = subprocess.check_output([*GIT, "ls-files", "data"], cwd=project.folder, text=True)
    assert tracked.split() == ["data/README.md", "data/mnist.npz"]


def test_its_versions_are_those_that_are_tested(generated):
    table = tomli.loads((generated / "pyproject.toml").read_text())
    assert set(table["project"]["dependencies"]) == set(environments.PROCESS)
    [version] = re.findall(r"(?m)^ruff==(\S+)", (LOCKS / "development.txt").read_text())
    series = f'"ruff~={version.rpartition(".")[0]}.'
    for name in ("pyproject.toml", ".pre-commit-config.yaml"):
        assert series in (TEMPLATE / name).read_text()
