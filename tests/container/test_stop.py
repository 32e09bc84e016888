"""Stop ends the container, and cuts no checkpoint."""

import signal

import pytest

from stand_ins import images
from stand_ins.engine import assert_cleared, docker, run_name
from stand_ins.hook_run import SCRIPTS
from stand_ins.launch import wait_until
from stand_ins.scripts import WAITS

HERE = [("training/mnist_tf2.py", "# here")]
WHOLE = "first half, second half"
GRACE = "The script handles SIGTERM, so it gets up to 120 s"


@pytest.mark.parametrize(
    ("number", "moment"),
    [
        ("SIGINT", "starting"),
        ("SIGINT", "stopped"),
        ("SIGTERM", "training"),
        ("SIGKILL", "starting"),
        ("SIGKILL", "training"),
        ("SIGKILL", "stopped"),
    ],
)
def test_ending_the_launcher_ends_the_container(docked, number, moment):
    docked.use_script(WAITS)
    run = docked.debug(breakpoints=HERE) if moment == "stopped" else docked.tfsm("train")
    name = run_name(docked)
    if moment == "starting":
        wait_until(lambda: docker("container", name, "--all"))
    else:
        run.next_stop() if moment == "stopped" else run.wait_for("Training")
    run.press_stop() if number == "SIGINT" else run.process.send_signal(getattr(signal, number))
    run.ends({"SIGINT": 130, "SIGTERM": 143, "SIGKILL": -9}[number])
    wait_until(lambda: not docker("container", name), seconds=30)
    assert "Done" not in run.output and "handles SIGTERM" not in run.output
    assert moment == "starting" or (docked.outputs()[0] / "model/so-far").exists()
    if (number, moment) == ("SIGTERM", "training"):
        assert "Stopping the script. It was at training/mnist_tf2.py:6" in run.output
    if number == "SIGKILL":
        docked.use_script("")
        docked.tfsm("train").ends(0)
    assert_cleared(docked, name)


def test_a_script_that_was_stopped_at_a_breakpoint_runs_no_further(docked):
    docked.use_script(WAITS.replace("time.sleep(100)", "open('too-far', 'w')"))
    run = docked.debug(breakpoints=HERE)
    run.next_stop()
    run.ide.close()
    run.press_stop()
    run.ends(130)
    assert not (docked / "training/too-far").exists()


def test_tensorflows_own_sigterm_handler_earns_no_wait(docked):
    docked.use_script(
        "import time, tensorflow as tf\n"
        "tf.distribute.MultiWorkerMirroredStrategy()\n"
        "print('Training')\n"
        "time.sleep(100)"
    )
    run = docked.tfsm("train", "--instances", "2")
    run.wait_for("[algo-1] Training")
    run.press_stop()
    assert "handles SIGTERM" not in run.ends(130).output


@pytest.fixture
def saver(docked):
    docked.use_script((SCRIPTS / "saves.py").read_text())
    docked.set(image=f'"{images.OLDEST_PYTHON}"', checkpoints='"checkpoints"')
    return docked


def stopped_once(project):
    run = project.tfsm("train")
    run.wait_for("Training")
    run.press_stop()
    run.wait_for("The script handles SIGTERM")
    return run, run_name(project)


def finishes_saving(run, project):
    run.wait_for("Still saving")
    name = run_name(project)
    project.write("checkpoints/go", "")
    assert "Ended the script" not in run.ends(130, GRACE).output
    assert (project / "checkpoints/last").read_text() == WHOLE
    [output] = project.outputs()
    assert (output / "log.txt").read_text().endswith("Saved\n")
    assert not list(output.glob(".*"))
    assert_cleared(project, name)


def test_a_script_that_handles_sigterm_may_finish_saving(saver):
    finishes_saving(stopped_once(saver)[0], saver)


@pytest.mark.parametrize("when", ["--in-the-handler", "--between-steps"])
def test_so_may_one_that_is_held_at_a_breakpoint(saver, when):
    run = saver.debug("--", when, "yes", breakpoints=HERE)
    run.next_stop()
    run.ide.close()  # one click stops the Debug Server and the Launcher
    run.press_stop()
    finishes_saving(run, saver)


def test_and_one_whose_launcher_was_killed_even_if_another_run_sweeps(saver):
    run = saver.tfsm("train")
    run.wait_for("Training")
    name = run_name(saver)
    run.press_stop(signal.SIGKILL)
    wait_until((saver / "checkpoints/last").exists)
    saver.tfsm("clean", "--yes").ends(0, "1 runs are left alone")
    saver.write("checkpoints/go", "")
    wait_until(lambda: not docker("container", name))
    assert (saver / "checkpoints/last").read_text() == WHOLE


def test_a_second_stop_ends_it_at_once_and_says_what_may_be_cut(saver):
    run, name = stopped_once(saver)
    run.press_stop()
    run.ends(130, "Ended the script at once")
    assert f"checkpoint in {saver / 'checkpoints'}, or its model, may be cut" in run.output
    assert_cleared(saver, name)


def test_the_ides_second_stop_kills_the_launcher_and_so_the_script(saver):
    run, name = stopped_once(saver)
    run.press_stop(signal.SIGKILL)
    run.ends(-9, "Stop again to end it at once, which may cut")
    wait_until(lambda: not docker("container", name), seconds=30)


def test_the_grace_has_an_end(saver):
    saver.env["TFSM_TIMEOUT_SAVE"] = "1"
    run, name = stopped_once(saver)
    run.ends(130, "Ended the script after 1 s")
    assert_cleared(saver, name)
