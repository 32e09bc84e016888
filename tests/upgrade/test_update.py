"""`tfsm update`, on projects of earlier releases."""

import json
import os
import re
import shutil
import subprocess
import zipfile

import pytest
import tomli

from stand_ins.environments import BIN, REPOSITORY, with_a_numpy_that_is_too_new
from stand_ins.project import Project, cookiecutter, cruft
from stand_ins.repository import contents
from tfsm.project import delivered
from tfsm.scaffold import home, renewal
from upgrade import earlier_files
from upgrade.conftest import UPGRADE_STEP


@pytest.fixture
def old(first_release, tmp_path):
    cookiecutter(first_release, tmp_path / "old", "debug_port=4321").ends(0)
    return Project((tmp_path / "old/mnist-debug").rename(tmp_path / "old/renamed"))


def test_it_becomes_a_new_project_with_the_users_own_files(old, generated, command):
    old.set(instances=3)
    old.edit(".run/Debug Server.run.xml", "</list>", '<mapping local-root="/a" /></list>')
    for name in ("tfsm/cli.py", ".run/Launcher.run.xml"):  # as git checks them out on Windows
        (old / name).write_bytes((old / name).read_bytes().replace(b"\n", b"\r\n"))
    old.write("tfsm/hook/nan/__pycache__/origin.pyc", "")
    before = contents(old.folder)
    command(old / "training", "update")
    after, new = contents(old.folder), contents(generated)
    assert after.keys() == new.keys() - {".pre-commit-config.yaml"}
    assert not (old / "tfsm/hook").exists()
    for name, content in after.items():
        if name == "tfsm.toml":
            table = tomli.loads(before[name].decode())
            assert tomli.loads(content.decode()) == table | {"checkpoints": ""} != table
        elif delivered.is_among(name, (*delivered.USERS, *renewal.DEVELOPMENT)):
            assert content == before[name]
        elif name != delivered.COMMIT:
            assert new[name] in (content, content.replace(b"\r", b"")), name
    assert "up to date" in command(old.folder, "update")
    assert contents(old.folder) == after


@pytest.mark.slow
def test_the_first_releases_tests_and_command_still_work(old, command):
    command(old.folder, "update")
    old.edit("tests/test_training.py", *UPGRADE_STEP)
    assert b"3 passed" in subprocess.check_output([BIN / "pytest"], cwd=old.folder)
    old.use_script("import sys; print('RESULT', sys.argv[1:])")
    old.tfsm("train", "--target", "process").ends(0, "RESULT ['--epochs', '5', '--batch-size'")


@pytest.mark.slow
def test_a_project_that_numpy_has_broken_trains_after_an_update(first_release, tmp_path, command):
    subprocess.run(["git", "checkout", "-q", "09147c8"], cwd=first_release, check=True)
    cookiecutter(first_release, tmp_path / "old").ends(0)
    old = Project(tmp_path / "old/mnist-debug")
    shutil.rmtree(old / ".venv")
    old.python = with_a_numpy_that_is_too_new(old / ".venv")
    subprocess.run([BIN / "uv", "-q", "pip", "uninstall", "-p", old.python, "pathspec"], check=True)
    old.env["PATH"] = os.pathsep.join([str(BIN), os.environ["PATH"]])
    old.use_script("import tensorflow")
    old.set(target='"process"')
    command(old.folder, "update")
    assert not (old / "tfsm/hook").exists() and not (old / "tfsm-backup").exists()
    assert "with NumPy 2.5." in old.tfsm("train").ends(0).output
    old.python = old / ".tfsm/script-venv/bin/python"
    subprocess.run(
        [BIN / "uv", "-q", "pip", "install", "-p", old.python, "numpy==2.6.0"], check=True
    )
    broken = "TensorFlow 2.21.0 cannot be imported with NumPy 2.6.0 on Python 3.12"
    old.tfsm("doctor").ends(1, f"FIX TensorFlow  {broken}")
    assert "with NumPy 2.5." in old.tfsm("train").ends(0, "script-venv is mended").output
    old.write("training/requirements.txt", "numpy==2.2.6")  # it may still move any version
    old.tfsm("train").ends(0, "Using TensorFlow 2.21.0 with NumPy 2.2.6")
    old.use_script("")
    assert "Installing" not in old.tfsm("train").ends(0).output


def test_a_changed_file_is_shown_and_asked_about(old, command):
    changed = ["tfsm/__main__.py", "tfsm/cli.py", "docker/Dockerfile", ".gitignore"]
    for name in changed:
        old.write(name, (old / name).read_text() + "# mine\n")
    old.write("tfsm/mine.py", "")
    old.write(".vscode/launch.json", '{"configurations": [{"name": "Mine"}]}')
    before = contents(old.folder)
    said = command(old.folder, "update", status=1, answer="n\n")
    assert "-# mine" in said and "tfsm/cli.py" in said and contents(old.folder) == before

    said = command(old.folder, "update", "--yes")
    [copies] = old.folder.glob("tfsm-backup/*")
    assert contents(copies) == {name: before[name] for name in [*changed[:2], "tfsm/mine.py"]}
    assert all((old / name).read_bytes() == before[name] and name in said for name in changed[2:])
    assert not (old / "tfsm/mine.py").exists() and not (old / "tfsm/cli.py").exists()
    launch = json.loads((old / ".vscode/launch.json").read_text())["configurations"]
    assert (launch[0]["name"], launch[-1]["name"]) == ("Debug", "Mine")


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_templates_checkpoints_line_is_retired_and_the_users_stays(project, command, newline):
    comment = "# Kept between runs: /opt/ml/checkpoints in a container, $TFSM_CHECKPOINT_DIR."
    file, kept = project / "tfsm.toml", project.write("checkpoints/model", "mine")
    new = file.read_text()
    old = re.sub(r'#.*\ncheckpoints = ""', f'{comment}\ncheckpoints = "checkpoints"', new)
    file.write_text(old, newline=newline)
    assert "empty checkpoints of its own" in command(project.folder, "update")
    assert file.read_bytes() == new.replace("\n", newline).encode() and kept.exists()
    for chosen in (old.replace('"checkpoints"', '"mine"'), old.replace(comment, "# Ours")):
        file.write_text(chosen)
        command(project.folder, "update")
        assert file.read_text() == chosen


def test_an_older_tfsm_refuses_to_downgrade(project, command):
    with zipfile.ZipFile(project / "tfsm/tfsm.zip", "w") as archive:
        archive.writestr("tfsm/__init__.py", '__version__ = "0.100.0"')
    before = contents(project.folder)
    assert "has tfsm 0.100.0" in command(project.folder, "update", "--yes", status=2)
    assert contents(project.folder) == before


def test_cruft_goes_on_from_there(first_release, tmp_path, command):
    cruft("create", "--no-input", first_release, cwd=tmp_path, home=tmp_path)
    project = Project(tmp_path / "mnist-debug")
    project.edit("pyproject.toml", "skip = [", 'skip = ["docker", ')
    dockerfile = (project / "docker/Dockerfile").read_bytes()
    command(project.folder, "update")
    assert (project / "docker/Dockerfile").read_bytes() == dockerfile
    subprocess.run(
        ["git", "reset", "-q", "--hard", home.commit(REPOSITORY)[:40]],
        cwd=first_release,
        check=True,
    )
    cruft("check", cwd=project.folder, home=tmp_path)


def test_the_earlier_files_are_those_of_the_history(first_release):
    assert earlier_files.FILE.read_text() == earlier_files.render()
