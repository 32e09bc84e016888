"""Where the process target gets its TensorFlow. These install for real, from uv's cache.

upgrade/test_update.py has an environment that is mended.
"""

import os
import subprocess
import sys

import pytest

from stand_ins.environments import (
    BIN,
    SHIPPED,
    base_python,
    make_environment,
    python_with,
    with_a_numpy_that_is_too_new,
)

pytestmark = pytest.mark.slow
SHOWS = "import sys, tensorflow, matplotlib.pyplot\nprint('RESULT', sys.prefix)"
NUMPY_FIX = "Put numpy<2.6 in the script's requirements.txt."


@pytest.fixture
def project(project):
    project.set(target='"process"')
    project.use_script(SHOWS)
    project.env["PATH"] = os.pathsep.join([str(BIN), os.environ["PATH"]])
    return project


def test_the_users_own_python_is_not_mended_and_its_run_ends_with_the_fix(project, tmp_path):
    project.python = with_a_numpy_that_is_too_new(tmp_path / "mine")
    last = project.tfsm("train").ends(1).output.splitlines()[-1]
    assert "TensorFlow 2.21.0" in last and "NumPy 2.6.0" in last and last.endswith(NUMPY_FIX)
    assert not (project / ".tfsm/script-venv").exists()


def test_a_module_that_hides_one_of_tensorflows_gets_no_talk_of_versions(project):
    project.write("training/absl.py", "raise ValueError('mine')")
    assert project.tfsm("train").ends(1).output.endswith("ValueError: mine\n")


@pytest.mark.parametrize("version", ["2.12.1", "2.19.1"])
def test_it_takes_the_version_that_the_users_python_has(project, tmp_path, version):
    """That Python lacks the tool's packages. 2.12 needs an older NumPy than the lock has."""
    if version == "2.12.1" and sys.version_info >= (3, 12):
        pytest.skip("TensorFlow 2.12 has no build for this Python.")
    mine = ["--no-deps", f"tensorflow=={version}"]
    project.python = make_environment(tmp_path / "mine", sys.executable, *mine)
    run = project.tfsm("train").ends(0, f"Using TensorFlow {version} ")
    assert f"RESULT {project / '.tfsm/script-venv'}" in run.output and "Your Py" not in run.output


def test_framework_version_chooses_it_and_keras_2(project):
    if sys.version_info >= (3, 12):
        pytest.skip("TensorFlow 2.13 has no build for this Python.")
    project.set(framework_version='"2.13"', keras2="true")
    project.use_script("import keras\nprint('RESULT', keras.__version__)")
    assert "RESULT 2.13" in project.tfsm("train").ends(0, "Using TensorFlow 2.13.1").output


def test_where_it_cannot_every_run_says_so(project):
    make_environment(project / ".tfsm/script-venv", base_python("3.12"))
    project.python = python_with("2.15")  # on 3.9, and there is no 2.15 for 3.12
    project.use_script("")
    for is_first in (True, False):
        run = project.tfsm("train").ends(
            0, "Python has TensorFlow 2.15.1, but this run uses 2.21.0"
        )
        assert ("Installing" in run.output) == is_first


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.13"])
def test_a_fresh_project_trains_from_the_locks_with_pip_alone(project, tmp_path, version):
    project.python = make_environment(tmp_path / "bare", base_python(version))
    project.env["PATH"] = ""
    project.tfsm("train").process.wait(550)
    assert "Installing" not in project.tfsm("train").ends(0, "Using TensorFlow 2.21").output
    freeze = [BIN / "uv", "pip", "freeze", "--python", project / ".tfsm/script-venv"]
    locked = "".join(file.read_text() for file in SHIPPED.iterdir()).split()
    installed = (
        subprocess.check_output(freeze, text=True).replace("backports-", "backports.").split()
    )
    assert set(installed) <= {pin.replace("backports-", "backports.") for pin in locked}
