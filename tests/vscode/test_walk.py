"""A fresh clone of a new project, in a real VS Code. Each test goes on from the one before."""

import os
import shutil
import subprocess
import sys

import pytest

from stand_ins import vscode
from stand_ins.engine import assert_cleared, docker, run_name
from stand_ins.environments import BIN
from stand_ins.hook_run import EXAMPLES
from stand_ins.launch import line_of
from stand_ins.project import GIT, Project, commit_all, cookiecutter

pytestmark = pytest.mark.xdist_group("vscode")
SCRIPT = "training/mnist_tf2.py"
HANGS = "import queue\nprint('Waiting')\nrows = 7\nqueue.Queue().get()  # here\n"


@pytest.fixture(scope="module")
def project(template, image, tmp_path_factory):
    home = tmp_path_factory.mktemp("walk")
    cookiecutter(template, home / "new", f"image={image}").ends(0)
    commit_all(home / "new/mnist-debug", force=False)
    subprocess.run([*GIT, "clone", "-q", "new/mnist-debug", "mnist-debug"], cwd=home, check=True)
    project = Project(home / "mnist-debug")
    if not vscode.CURRENT_EXTENSIONS:  # conda-forge's is from before the type had this name
        launch = project / ".vscode/launch.json"
        launch.write_text(launch.read_text().replace('"type": "debugpy"', '"type": "python"'))
    yield project
    project.tfsm("clean", "--yes").ends(0)


@pytest.fixture(scope="module")
def ide(project):
    """Its Python has nothing installed. uv is at hand, which makes the first click quicker."""
    if missing := vscode.install():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(missing)
    home = project.folder.parent
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home / "bare"], check=True)
    (home / "bare/bin/uv").symlink_to(BIN / "uv")
    project.edit(".vscode/settings.json", "${workspaceFolder}/.venv", str(home / "bare/bin/python"))
    path = os.pathsep.join([str(home / "bare/bin"), os.environ["PATH"]])
    ide = vscode.VsCode(project.folder, home / "vscode", {"PATH": path})
    try:
        ide.open()
        yield ide
    finally:
        ide.close()


@pytest.fixture(autouse=True)
def _only_while_all_is_well(ide, request):
    """After a failure each later test would wait out its time."""
    if getattr(ide, "failed_in", None):
        pytest.fail(f"The walk ended in {ide.failed_in}.", pytrace=False)
    failures = request.session.testsfailed
    yield
    ide.failed_in = request.session.testsfailed > failures and request.node.name


def stop(ide, project):
    name = run_name(project)
    ide.stop()
    assert_cleared(project, name)
    assert "tfsm: Stopped before the end" in ide.console()[-1]
    assert not ide.red_lines()


def test_the_first_f5_stops_in_the_sample(ide, project):
    place = ide.toggle_breakpoint(SCRIPT, "return parser.parse_known_args()")
    ide.press("F5")
    ide.stops_at(place, seconds=400)
    assert (project / ".tfsm/venv").is_dir() and docker("container", run_name(project))
    ide.until(lambda: any("tfsm: Using TensorFlow 2.21" in row for row in ide.console()))
    assert not ide.red_lines()
    stack = ide.rows("debug-call-stack")
    assert any("parse_args" in row for row in stack) and "Thread-" not in str(stack)
    assert ide.evaluate("os.environ['SM_CHANNEL_TRAIN']") == "'/opt/ml/input/data/train'"


def test_restart_at_a_stop_comes_to_it_again_in_a_new_container(ide, project):
    first, place = docker("container", run_name(project)), ide.place()
    ide.press("Control+Shift+F5")
    ide.until(lambda: not ide.is_stopped())
    ide.stops_at(place)
    assert first != docker("container", run_name(project)) != []


def test_step_into_fit_opens_keras(ide):
    place = ide.toggle_breakpoint(SCRIPT, "model.fit(")
    ide.press("F5")
    ide.stops_at(place)
    ide.press("F11")
    ide.until(lambda: ide.is_stopped() and ide.place() != place)
    assert ide.place()[0] == "traceback_utils.py"  # Keras's own wrapper of fit()


def test_a_layer_shows_its_tensors(ide, project):
    ide.command("Remove All Breakpoints")
    name, line = ide.toggle_breakpoint(SCRIPT, "deviation = tf.math.reduce_std")
    ide.press("F5")
    ide.stops_at((name, line))
    ide.press("F10")
    ide.stops_at((name, line + 1))
    ide.until(lambda: any("float32 (64, 28, 28)" in row for row in ide.rows("debug-variables")))
    assert any(row.startswith("tfsm") for row in ide.rows("debug-variables"))
    assert ide.evaluate("tfsm.step") == "1"
    assert ide.evaluate("tfsm.batch").startswith("(float32 (64, 28, 28), min 0, max 1, 0 NaN")
    if picture := os.environ.get("TFSM_TEST_SCREENSHOT"):
        ide.take_picture(picture)
    stop(ide, project)


def test_pause_before_any_stop_shows_the_line_that_hangs(ide, project):
    ide.command("Remove All Breakpoints")
    script = project.use_script(HANGS)
    ide.press("F5")
    ide.until(lambda: "Waiting" in ide.console())
    ide.press("F6")
    ide.stops_at((script.name, line_of(script, "# here")))
    assert ide.evaluate("rows") == "7"
    stop(ide, project)


def test_a_nan_stops_on_its_line_with_links_that_lead_to_local_files(ide, project):
    script = shutil.copy(EXAMPLES / "nan_hunt.py", project / SCRIPT)
    ide.press("F5")
    ide.stops_at((script.name, line_of(script, "tf.sqrt(")))
    ide.until(lambda: "report.html" in ide.console()[-1])
    assert f'File "{script}"' in str(ide.console()) and "/opt/ml" not in str(ide.console())
    assert ide.evaluate("tfsm.step") == "5"
    stop(ide, project)


def test_its_replay_opens_that_step(ide, project):
    ide.pick("debug Replay last failure", "Replay last failure")
    ide.stops_at(("mnist_tf2.py", line_of(project / SCRIPT, "tf.sqrt(")))
    assert ide.evaluate("tfsm.step") == "5"
    stop(ide, project)
