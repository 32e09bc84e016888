"""Each way from an IDE into a real container, driven from the generated files."""

import functools
import os
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
import threading

import pytest

from stand_ins import images
from stand_ins.debug_server import DebugServer
from stand_ins.engine import assert_cleared, assert_in_a_container, docker, run_name
from stand_ins.hook_run import EXAMPLES
from stand_ins.launch import Launch, line_of, wait_until
from stand_ins.project import WAYS, pydevd_folder
from stand_ins.scripts import ENDING, WAITS, check_every_feature

SCRIPT = "training/mnist_tf2.py"
HERE = [(SCRIPT, "# here")]
SPINS_THEN_WAITS = """import os, pathlib
os.chdir("/opt/ml/model"); os.mkfifo("pipe")
print("Training")
while not pathlib.Path("go").exists(): pass
rows = 7
print("Waiting")
pathlib.Path("pipe").read_text()
print("Woken")
"""
OWN_SESSIONS = pytest.mark.parametrize("way", ["free-pycharm", "vs-code"])


@pytest.fixture(params=WAYS)
def way(request):
    return request.param


@pytest.fixture
def click(docked, way):
    return functools.partial(WAYS[way], docked)


def test_real_values_a_nan_and_an_uncaught_error(docked, click):
    script = docked.use_script((EXAMPLES / "nan_hunt.py").read_text() + ENDING)
    check_every_feature(click(breakpoints=[(SCRIPT, "tf.sqrt(")]), script)


@OWN_SESSIONS
def test_a_library_on_the_second_host_through_a_linked_folder(docked, click):
    docked.folder.symlink_to(docked.folder.rename(docked.folder.with_name("Real one")))
    library = docked.write("Shared/tools.py", "def triple(n):\n    return n * 3  # here")
    script = docked.use_script("import os\nfrom Shared import tools\ntools.triple(7)")
    docked.set(libraries='["Shared"]', instances=2)
    run = click("--host", "2", breakpoints=[(library, "# here")])
    stop = run.next_stop()
    assert stop.files[:2] == [library, script]
    assert stop.evaluate("__import__('os').environ['SM_CURRENT_HOST'], n") == "('algo-2', 7)"
    stop.resume()
    run.ends(0)


@OWN_SESSIONS
@pytest.mark.parametrize("ending", ["stop", "gone"])
def test_stop_and_an_ide_that_goes_away(docked, click, way, ending):
    docked.use_script(WAITS.replace("signal.signal(", "(") + "print('Ran on')")
    run = click(breakpoints=HERE)
    assert_in_a_container(run.next_stop(), docked)
    name = run_name(docked)
    run.press_stop() if ending == "stop" else run.ide.close()
    run.process.wait(30)
    if (way, ending) in (("free-pycharm", "gone"), ("free-pycharm", "stop"), ("vs-code", "stop")):
        run.ends(130, "Files written so far are kept")
    else:  # debugpy has killed the launcher, so the container ends itself
        assert (
            subprocess.run(
                ["docker", "wait", *docker("container", name, "--all")], timeout=30
            ).returncode
            == 0
        )
        docked.tfsm("clean").ends(0)
    assert_cleared(docked, name)
    assert (docked.outputs()[0] / "model/so-far").exists() and "Traceback" not in run.output


def test_a_session_whose_port_only_names_another_for_each_process(docked):
    """That is pydevd's --multiproc."""
    script = docked.use_script("x = 1  # here")
    ide = DebugServer()
    ide.set_breakpoint(script, 1)

    def dispatch(server):
        for _ in ("launcher", "container"):
            with server.accept()[0] as connection:
                connection.sendall(b"99\t-1\t%d\n" % ide.port)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=dispatch, args=(server,), daemon=True).start()
        address = ["--client", "127.0.0.1", "--port", str(server.getsockname()[1])]
        command = [docked.python, pydevd_folder() / "pydevd.py", "--multiproc", *address, "--file"]
        run = Launch([*command, docked / "tfsm/__main__.py", "debug"], ide, cwd=docked.folder)
        assert [stop.file for stop in run.stops()] == [script]
    run.ends(0)


def test_run_without_debugging_in_vs_code_trains(docked):
    docked.use_script("print('Trained')")
    assert "trains with no stops" in docked.tfsm("debug", "--own-session").ends(0, "Trained").output


def test_a_condition_and_a_logpoint_in_vs_code(docked):
    in_layer = (SCRIPT, "return (images - mean)", "tfsm.step in (2, 3)", "tfsm.step * 100")
    in_main = (SCRIPT, "model.fit(", "tfsm.step == 0")
    run = docked.press_f5("--", "--epochs", "1", breakpoints=[in_layer, in_main])
    assert [stop.function for stop in run.stops()] == ["main"]
    assert re.findall(r"Log: (\d+)", run.ends(0).ide.console) == ["200", "300"]


def test_replay_last_failure_in_vs_code(docked):
    script = docked.use_script((EXAMPLES / "late_nan.py").read_text())
    docked.tfsm("train", "--target", "process").ends(0, "tfsm debug --replay ")
    stop = docked.press_f5(number=2).next_stop()
    assert (stop.file, stop.line) == (script, line_of(script, "return (images - mean)"))
    assert stop.evaluate("tfsm.step") == "402"


def test_stop_on_the_containers_session_alone(docked):
    docked.use_script(WAITS)
    run = docked.press_f5(breakpoints=HERE)
    run.next_stop()
    run.ide.sessions[-1].disconnect()
    run.ends(130, "Stopped before the end")
    assert not run.ide.sessions[0].red


@OWN_SESSIONS
def test_keep_warm(docked, click):
    docked.set(keep_warm=5, image=f'"{images.NO_TENSORFLOW}"')
    docked.use_script("x = 1  # here")
    for place in ("in tfsm-test", "in the spare container"):
        run = click(breakpoints=HERE)
        assert len(list(run.stops())) == 1
        run.ends(0, place)
        wait_until(lambda: list(docked.folder.glob(".tfsm/runs/*/reservation.json")))


@OWN_SESSIONS
def test_a_click_that_moves_into_the_projects_environment(docked, click):
    """The IDE has chosen a Python that lacks the packages, so the launcher replaces itself."""
    docked.use_script("x = 1  # here")
    bare = docked.folder.with_name("bare")
    for folder in (bare, docked / ".tfsm/venv"):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    [packages] = docked.folder.glob(".tfsm/venv/lib/*/site-packages")
    (packages / "installed.pth").write_text(sysconfig.get_path("purelib"))
    docked.python = bare / "bin/python"
    run = click(breakpoints=HERE)
    assert_in_a_container(stop := run.next_stop(), docked)
    stop.resume()
    run.wait_for("tfsm: Done")


@pytest.mark.parametrize("way", ["debug-server", "free-pycharm", "vs-code"])
def test_pause_on_the_launcher_stops_the_script_on_its_own_line(docked, click, way):
    script = docked.use_script(SPINS_THEN_WAITS)
    run = click()
    launchers = run.own_debugger if way == "debug-server" else run.ide
    run.wait_for("Training")
    assert launchers.threads(0) == ["MainThread"]
    launchers.pause()
    stop = run.next_stop()
    assert (stop.file, stop.line, stop.evaluate("1 + 1")) == (script, 4, "2")
    (docked.outputs()[0] / "model/go").touch()
    stop.resume()
    run.wait_for("Waiting")
    launchers.pause()
    stop = run.next_stop()
    assert (stop.file, stop.line, stop.evaluate("rows")) == (script, 7, "7")
    stop.step_over()
    wait_until(lambda: run.ide.threads(-1) == ["MainThread"])
    (docked.outputs()[0] / "model/pipe").write_text("")  # wakes it
    stop = run.next_stop()
    assert (stop.file, stop.line) == (script, 8)
    run.press_stop()
    run.ends(130)


def test_the_console_at_a_stop_has_all_output_with_local_paths(docked, click, way):
    script = docked.use_script(
        "import traceback\ntraceback.print_stack(limit=1)\nprint('é + <&>')\nx = 1"
    )
    run = click(breakpoints=[(SCRIPT, "x = 1")])
    stop = run.next_stop()
    run.wait_for("é + <&>")
    if way == "free-pycharm":  # one console serves the whole session
        assert not run.ide.console
    else:
        wait_until(lambda: "é + <&>" in run.ide.console)
        assert run.ide.console.count(f'File "{script}", line 2') == 1
        assert "tfsm: Starting" in run.ide.console
    stop.resume()
    run.ends(0)


def test_restart_at_a_stop_runs_the_edited_script_in_a_new_container(docked):
    docked.use_script("x = 1\nprint('Ran on', x)  # here")
    run = docked.press_f5(breakpoints=HERE)
    assert run.next_stop().evaluate("x") == "1"
    docked.use_script("x = 2\nprint('Ran on', x)  # here")
    assert run.ide.sessions[-1].capabilities["supportsRestartRequest"]
    run.ide.sessions[-1].ask("restart")
    assert [stop.evaluate("x") for stop in run.stops()] == ["2"]
    assert "Ran on 1" not in run.ends(0, "Ran on 2").output
    assert not list(docked.folder.glob(".tfsm/runs/*"))


def test_only_a_failure_is_red(docked):
    run = docked.press_f5("--image", images.NO_PYTHON).ends(1, "tfsm: Starting")
    [line] = run.ide.sessions[0].red.splitlines()
    assert "has no Python" in line


def test_the_debug_server_is_preferred_even_if_it_comes_late(docked):
    """The container has then begun with the launcher's debugger, which is the other one."""
    docked.use_script("x = 1  # here")
    run = docked.click_debug("Launcher", debugpy=True)
    run.wait_for("Starting")
    run.ide = docked.debug_server(*HERE)
    assert len(list(run.stops())) == 1
    assert "Traceback" not in run.ends(0).output and len(run.client.sessions) == 1


@OWN_SESSIONS
def test_another_program_on_the_port(docked, click, way):
    docked.env["TFSM_TIMEOUT_HANDSHAKE"] = "3"
    docked.use_script("x = 1  # here")
    with socket.create_server(("127.0.0.1", docked.port)) as other:
        run = click(breakpoints=HERE)
        assert len(list(run.stops())) == 1
        assert ("does not answer as" in run.ends(0).output) == (way == "free-pycharm")
        other.setblocking(False)
        if way == "vs-code":
            pytest.raises(BlockingIOError, other.accept)


@pytest.mark.parametrize("source", ["src", "training/inner"])
def test_a_click_that_repairs_the_mappings_runs(docked, source):
    left_over = docked.use_script("x = 1  # here\nx = 2")
    script = docked.write(f"{source}/mnist_tf2.py", "x = 1\nx = 2  # here")
    docked.set(source=f'"{source}"', script=f'"{source}/mnist_tf2.py"')
    for is_first in (True, False):
        run = docked.click_debug(breakpoints=[(left_over, "# here"), (script, "# here")])
        assert [(stop.file, stop.line) for stop in run.stops()] == [(script, 2)]
        assert ("are repaired" in run.ends(0).output) == is_first
        run.close()


@pytest.mark.parametrize("way", ["debug-server", "vs-code"])
def test_the_editor_gets_the_images_sources(docked, generated, click, tmp_path):
    shutil.copytree(os.environ["TFSM_CACHE_DIR"] + "/debuggers", tmp_path / "café/debuggers")
    docked.env["TFSM_CACHE_DIR"] = str(tmp_path / "café")
    gone = docked.write(tmp_path / "café/sources/0123456789ab/keras/__init__.py", "")
    shutil.copytree(generated / ".venv", docked / ".venv", symlinks=True)
    next(docked.folder.glob(".venv/lib/*/*/training.pth")).unlink()
    docked.use_script("")
    click().ends(0).close()
    assert not gone.exists()

    look = "import sys, importlib.util as u; print(u.find_spec('keras'), ascii(sys.path[-1]))"
    found = subprocess.check_output([docked / ".venv/bin/python", "-c", look], text=True)
    [copy] = tmp_path.glob("café/sources/[0-9a-f]*")
    assert found == f"None {str(copy)!a}\n"
    assert (copy / "tensorflow/python/ops/math_ops.py").exists() and not list(copy.rglob("*.so"))

    script = docked.use_script("import keras\nkeras.activations.relu(-2.0)  # here")
    activations = copy / "keras/src/activations/activations.py"
    inner = (activations, "return ReLU.static_call(")
    written = copy.stat().st_mtime_ns
    run = click(breakpoints=[*HERE, inner])
    run.next_stop().step_into()
    stop = run.next_stop()
    assert stop.files[:2] == [activations, script]
    stop.resume()
    stop = run.next_stop()
    assert (stop.file, stop.line, stop.evaluate("x")) == (activations, line_of(*inner), "-2.0")
    run.ide.remove_breakpoint(stop.file, stop.line)
    stop.resume()
    run.ends(0)
    assert copy.stat().st_mtime_ns == written


def test_the_array_table_and_image_views(docked):
    run = docked.debug(breakpoints=[(SCRIPT, "return (images - mean)")])
    stop = run.next_stop()
    for member in ("weights", "gradients"):
        name = [name for name in stop.open("tfsm", member) if "kernel" in name][-1]
        kernel = stop.expression_of("tfsm", member, name)
        first = float(stop.evaluate(f"float({kernel}[0, 0])"))
        assert 'cols="10"' in stop.view_as_array(kernel)
        assert f"<td>{first:.3f}"[:-1] in stop.view_as_table(kernel)
        assert stop.view_as_image(kernel).endswith(";float32")
    assert stop.view_as_image("images[0]").endswith(";float32")
