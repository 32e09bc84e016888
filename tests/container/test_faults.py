"""Nothing hangs, nothing is lost, nothing is left running."""

import socket
import subprocess

import psutil
import pytest

from stand_ins.engine import assert_cleared, docker, run_name
from stand_ins.project import Project
from stand_ins.scripts import FAILURES, WAITS

SCRIPT = "training/mnist_tf2.py"
HERE = [(SCRIPT, "# here")]


def test_the_debug_server_may_start_second(docked):
    docked.use_script("x = 1  # here")
    run = docked.tfsm("debug")
    run.wait_for(f"Waiting up to 30 s for the Debug Server on port {docked.port}")
    run.ide = docked.debug_server(*HERE)
    run.next_stop().resume()
    run.ends(0)


def test_no_debug_server(docked):
    docked.env["TFSM_TIMEOUT_IDE"] = "2"
    docked.tfsm("debug").ends(1, f'Nothing listens on port {docked.port}. Start the "Debug Server"')


@pytest.mark.parametrize(
    ("greeting", "message"),
    [(None, "stays silent"), (b"", "hung up"), (b"SSH-2.0\r\n", "does not speak")],
)
def test_another_program_on_the_port(docked, greeting, message):
    docked.env["TFSM_TIMEOUT_HANDSHAKE"] = "2"
    with socket.create_server(("127.0.0.1", docked.port)) as server:
        run = docked.tfsm("debug")
        server.settimeout(60)
        with server.accept()[0] as connection:
            if greeting is not None:
                connection.sendall(greeting) if greeting else connection.close()
            run.ends(1, f"port {docked.port} {message}")


def test_the_ide_disconnects_at_a_breakpoint(docked):
    docked.use_script(WAITS)
    run = docked.debug(breakpoints=HERE)
    run.next_stop()
    name = run_name(docked)
    [container] = docker("container", name)
    assert not subprocess.check_output(["docker", "port", container]).strip()
    launcher = psutil.Process(run.process.pid)
    sockets = [
        c for p in (launcher, *launcher.children(recursive=True)) for c in p.net_connections()
    ]
    assert not [c for c in sockets if c.status == "LISTEN"]
    run.ide.close()
    run.ends(130, "Stopped before the end")
    assert_cleared(docked, name)


def test_large_values_and_any_output_come_through_whole(docked):
    docked.use_script(
        "import sys\n"
        "for n in range(100_000):\n"
        "    sys.stdout.buffer.write(b'%d \\xff\\xfe %s\\n' % (n, b'x' * 50))\n"
        "print('no newline', end='')  # here\n"
    )
    run = docked.debug(breakpoints=HERE)
    stop = run.next_stop()
    assert stop.evaluate("'abc' * 2_000_000") == "abc" * 2_000_000
    stop.resume()
    expected = (
        b"".join(b"%d \xff\xfe %s\n" % (n, b"x" * 50) for n in range(100_000)) + b"no newline"
    )
    assert expected in run.ends(0).raw
    assert (docked.outputs()[0] / "log.txt").read_bytes() == expected


@pytest.mark.parametrize(("code", "status", "cause"), FAILURES)
def test_the_scripts_failure_is_the_last_line_and_the_status(docked, code, status, cause):
    script = docked.use_script(code)
    run = docked.tfsm("train").ends(status)
    assert cause in run.output.splitlines()[-1]
    assert status != 1 or f'  File "{script}", line 1' in run.output


def test_running_out_of_memory_for_real(docked):
    docked.use_script(
        "import os, time\nprint('Training')\n"
        "while not os.path.exists('/opt/ml/model/go'):\n    time.sleep(0.1)\nhoard = b'x' * 2**30"
    )
    run = docked.tfsm("train")
    run.wait_for("Training")
    limit = ["docker", "update", "--memory=200m", "--memory-swap=200m"]
    subprocess.run([*limit, *docker("container", run_name(docked))], check=True)
    (docked.outputs()[0] / "model/go").touch()
    assert "out of memory" in run.ends(137).output.splitlines()[-1]


def test_an_awkward_path_through_a_link_with_the_users_own_folders(docked, tmp_path):
    real = docked.folder.rename(tmp_path / "Café $HOME & 'co' #1: x")
    docked.folder.symlink_to(real)
    own = ["input/a", "shared/a", "model/a", "algo-1/a", "docker-compose.yaml"]
    for name in own:
        docked.write(name, "mine")
    script = docked.use_script("x = 1  # here")
    run = docked.debug(breakpoints=HERE, cwd=real / "training")
    stop = run.next_stop()
    assert stop.file == script
    stop.resume()
    run.ends(0)
    assert [(docked / name).read_text() for name in own] == ["mine"] * len(own)


def test_two_projects_and_two_runs_of_one_at_once(docked, generated, image, tmp_path):
    other = Project.copy(generated, tmp_path / "other/mnist-debug")
    other.env["TFSM_IMAGE"] = image
    for project in (docked, other):
        project.use_script("import os\nprint(os.environ['SM_HP_N'])  # here")
    runs = [p.debug("--", "--n", str(n), breakpoints=HERE) for n, p in enumerate((docked, other))]
    third = docked.tfsm("train", "--", "--n", "2")
    stops = [run.next_stop() for run in runs]
    assert [stop.evaluate("os.environ['SM_HP_N']") for stop in stops] == ["0", "1"]
    third.ends(0)
    docked.tfsm("clean", "--yes").ends(0, "1 runs are left alone")
    for stop, run in zip(stops, runs, strict=True):
        stop.resume()
        run.ends(0)
    assert [(output / "log.txt").read_text() for output in docked.outputs()] == ["0\n"]


def test_the_container_outlasts_a_slow_sign_in(docked):
    """A profile's credential_process stands for an MFA prompt. It calls no AWS."""
    keys = '{"Version": 1, "AccessKeyId": "the-id", "SecretAccessKey": "the-key"}'
    sign_in = docked.write("sign_in.py", f"import time\ntime.sleep(10)\nprint({keys!r})")
    config = docked.write("aws.ini", f"[default]\ncredential_process = {docked.python} {sign_in}")
    docked.env["AWS_CONFIG_FILE"] = str(config)
    docked.set(aws_credentials="true")
    docked.use_script("import os\nprint(os.environ['AWS_ACCESS_KEY_ID'] == 'the-id')")
    docked.tfsm("train").ends(0, "True\n")


def test_the_hooks_swallowed_errors_reach_the_diagnostic_log(docked):
    docked.use_script("")
    quiet = docked.debug("--verbose").ends(0)
    quiet.close()
    assert "diagnostic log" not in quiet.output
    docked.edit_tool("hook/adapters/pydevd_private.py", ".LineBreakpoint", ".Renamed")
    docked.debug("--verbose").ends(0, "  Turned off hiding stops with symbolic tensors: Attribute")
    assert "Traceback" in (docked.outputs()[-1] / "diagnostics.log").read_text()
