"""The main job, from `cookiecutter` to a breakpoint in a real container."""

import os
import shutil
import subprocess
import sys

import pytest

from stand_ins import images
from stand_ins.engine import assert_in_a_container
from stand_ins.hook_run import EXAMPLES, SCRIPTS
from stand_ins.launch import line_of
from stand_ins.project import Project, cookiecutter, free_port
from stand_ins.scripts import check_everywhere, use_everywhere

SCRIPT = "training/mnist_tf2.py"
TUTORIAL = [(SCRIPT, "return parser.parse_known_args()"), (SCRIPT, "model.fit(")]
SERVE = """
import sys, numpy as np, tensorflow as tf
digits = np.load(sys.argv[2])
serve = tf.saved_model.load(sys.argv[1]).signatures["serving_default"]
[scores] = serve(tf.constant(digits["x_test"] / 255, tf.float32)).values()
assert np.mean(np.argmax(scores, 1) == digits["y_test"]) > 0.9
"""


def test_first_click_on_a_fresh_project(template, image, tmp_path):
    answers = [f"debug_port={free_port()}", f"image={image}"]
    cookiecutter(f"git+{template.as_uri()}", tmp_path / "my work", *answers).ends(0)
    folder = tmp_path / "my work" / "mnist-debug"
    project = Project(
        folder, folder / (".venv/Scripts/python" if os.name == "nt" else ".venv/bin/python")
    )

    click = project.click_debug(breakpoints=TUTORIAL)
    stop = click.next_stop(seconds=500)  # it installs first
    assert (stop.file, stop.line) == (project / SCRIPT, line_of(project / SCRIPT, TUTORIAL[0][1]))
    assert stop.evaluate("os.environ['SM_CHANNEL_TRAIN']") == "/opt/ml/input/data/train"
    assert_in_a_container(stop, project)
    assert stop.evaluate("os.environ.get('USE_LOW_IMPACT_MONITORING')") == "None"
    stop.resume()
    stop = click.next_stop()
    assert (stop.file, stop.line) == (project / SCRIPT, line_of(project / SCRIPT, TUTORIAL[1][1]))
    assert "epochs=5" in stop.variables()["args"]
    stop.resume()

    click.ends(0, "Installing the tool's dependencies into .tfsm/venv")
    assert {file.suffix for file in folder.glob(".venv/lib/*/site-packages/*")} == {".pth"}
    assert "Traceback" not in click.output, click.output
    size = sum(file.lstat().st_size for file in folder.glob(".tfsm/venv/lib/**/*"))
    assert size * 1.4 < 450e6  # the tests install no bytecode, which adds 40%
    assert sum(line.startswith("tfsm:") for line in click.output.splitlines()) <= 10
    [output] = project.outputs()
    assert "Test accuracy: 0.9" in (output / "log.txt").read_text()
    model = [output / "model" / "1", project / "data/mnist.npz"]
    subprocess.run([sys.executable, "-c", SERVE, *model], check=True)
    assert not list(folder.glob(".tfsm/runs/*"))

    doctor = project.click_run("Doctor").ends(1, f"Port {project.port} is in use")
    assert "ok  TensorFlow  TensorFlow 2.21.0 with NumPy 2." in doctor.output
    assert "Installing" not in doctor.output
    click.close()
    project.click_run("Doctor").ends(0, "ok  Mappings")


@pytest.mark.parametrize("build", ["231", "233", "241", "243", "PY-252.100.1", "261"])
def test_each_ide_branch_stops_in_the_container(docked, build):
    docked.env["TFSM_PYCHARM_BUILD"] = build
    script = docked.use_script(
        "def f(n):\n    return 1 / n\ntry:\n    f(7)\nexcept OSError:\n    pass\nf(0)\n"
    )
    run = docked.debug(breakpoints=[(SCRIPT, "return 1 / n")])
    seen = [(stop.file, stop.line, stop.evaluate("n"), stop.reason) for stop in run.stops()]
    assert seen == [(script, 2, "7", 111), (script, 2, "0", 111), (script, 2, "0", 122)], run.output
    run.ends(1, "ZeroDivisionError")


def test_an_image_with_the_oldest_python(docked):
    docked.use_script(
        "import sys\nfrom tfsm.hook.protocol.console import say\nsay('Trained')  # here"
    )
    run = docked.debug("--image", images.OLDEST_PYTHON, breakpoints=[(SCRIPT, "# here")])
    assert [stop.evaluate("sys.version_info[:2]") for stop in run.stops()] == ["(3, 9)"]
    run.ends(0, "tfsm: Trained")


def test_every_kind_of_code_stops(docked):
    source, breakpoints = use_everywhere(docked)
    check_everywhere(docked.debug(breakpoints=breakpoints), source)


def test_the_nan_hunt_in_a_container(docked):
    script = shutil.copy(EXAMPLES / "nan_hunt.py", docked / "training/nan_hunt.py")
    run = docked.debug("--script", "training/nan_hunt.py")
    stop = run.next_stop()
    assert (stop.file, stop.line) == (script, line_of(script, "tf.sqrt("))
    assert stop.evaluate("float(squares[6, 0]), float(tfsm.loss) < 9") == "(0.0, True)"
    assert stop.evaluate("[bool(np.isnan(g).any()) for g in tfsm.gradients.values()]") == "[True]"
    stop.resume()
    run.ends(0, f'File "{script}", line {stop.line}, in call')


def test_tfdbg_finds_the_nan_in_a_container(docked):
    docked.use_script((SCRIPTS / "session.py").read_text())
    run = docked.tfsm("train", "--tfdbg", stdin=subprocess.PIPE)
    run.process.stdin.write(b"run -f has_inf_or_nan\nrun\n")
    run.process.stdin.close()
    run.ends(0, 'passing filter "has_inf_or_nan"')
    assert "Log:0" in run.output


def test_a_click_with_no_breakpoint_names_the_cause_and_draws_its_report(docked):
    script = docked.use_script((EXAMPLES / "no_learning.py").read_text())
    click = docked.click_debug()
    stop = click.next_stop()
    assert (stop.file, stop.line) == (script, line_of(script, "hidden_1"))
    assert stop.evaluate("tfsm.finding.file, tfsm.layers['flatten'].max") == f"({SCRIPT!r}, 255.0)"
    click.wait_for("report.html")  # during the stop
    stop.resume()
    click.ends(0)
    assert "unscaled-inputs" in (docked.outputs()[0] / "report.html").read_text(encoding="utf-8")
