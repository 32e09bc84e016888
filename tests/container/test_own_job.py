"""A team's own code: several modules, an outside library, SDK 2's habits, AWS's recipe."""

import json
import shutil

import pytest

from stand_ins.hook_run import EXAMPLES, SCRIPTS
from stand_ins.launch import line_of

SDK2_SCRIPT = """
import argparse, json, os, shutil, sys
from net.blocks import width

parser = argparse.ArgumentParser()
parser.add_argument("--model_dir", required=True)
parser.add_argument("--epochs", type=int)
parser.add_argument("--batch-size", type=int)
args = parser.parse_args()
assert json.loads(os.environ["SM_HOSTS"]) == [os.environ["SM_CURRENT_HOST"]]
print("Rows:", open(os.environ["SM_CHANNEL_VALIDATION"] + "/rows.csv").read(), width())
with open(os.environ["TFSM_CHECKPOINT_DIR"] + "/count", "a") as count:
    print("Earlier runs:", count.tell())
    count.write(".")
if os.getcwd().startswith("/opt/ml"):
    assert os.environ["TFSM_CHECKPOINT_DIR"] == "/opt/ml/checkpoints"
    print("Config:", open("/opt/ml/code/config.txt").read(), shutil.disk_usage("/dev/shm").total)
"""
PASTED = """
import pydevd_pycharm
pydevd_pycharm.settrace('host.docker.internal', port=4200, stdoutToServer=True, stderrToServer=True)
import tensorflow as tf

def look(n):
    import pydevd
    pydevd.settrace(suspend=False)
    return n + 1  # here

rows = tf.data.Dataset.range(2).map(lambda n: tf.py_function(look, [n], tf.int64))
print("Rows:", list(rows.as_numpy_iterator()))
"""


def test_an_sdk2_job_with_an_outside_library(docked):
    docked.write("src/train.py", SDK2_SCRIPT)
    docked.write("src/config.txt", "found")
    docked.write(
        "src/net/blocks.py", "from common.sizes import base\ndef width():\n    return base() * 2"
    )
    docked.write("../common/__init__.py", "")
    docked.write("../common/sizes.py", "def base():\n    size = 21\n    return size")
    docked.write("../held out/rows.csv", "1,2")
    docked.set(
        source='"src"', script='"src/train.py"', libraries='["../common"]', shm_size='"128m"'
    )
    docked.edit("tfsm.toml", "[channels]", '[channels]\nvalidation = "../held out"')

    run = docked.click_debug(breakpoints=[("../common/sizes.py", "return size")])
    stop = run.next_stop()
    library = docked.folder.parent / "common/sizes.py"
    assert stop.files[:3] == [library, docked / "src/net/blocks.py", docked / "src/train.py"]
    assert stop.evaluate("size") == "21"
    stop.resume()
    run.ends(0, f"Rows: 1,2 42\nEarlier runs: 0\nConfig: found {128 * 2**20}")
    docked.tfsm("train", "--target", "process", "--resume", "last").ends(0, "Earlier runs: 1")


def test_pasted_settrace_calls_work_under_a_click(docked):
    docked.use_script(PASTED)
    run = docked.click_debug(breakpoints=[("training/mnist_tf2.py", "# here")])
    assert [stop.evaluate("int(n)") for stop in run.stops()] == ["0", "1"]
    run.ends(0, "Rows: [")


def test_pasted_settrace_calls_are_harmless_with_no_debugger(project):
    project.use_script(PASTED.partition("import tensorflow")[0] + "print('Trained')")
    project.tfsm("train", "--target", "process").ends(0, "Trained")


def test_each_host_has_its_place_and_all_are_waited_for(docked):
    docked.use_script(
        "import json, os, time\n"
        "index = json.loads(os.environ['TF_CONFIG'])['task']['index']\n"
        "time.sleep(index)\n"
        "print('Worker', index)\n"
        "raise SystemExit(index and int(os.environ['SM_HP_STATUS']))"
    )
    run = docked.tfsm("train", "--instances", "3", "--", "--status", "0").ends(0)
    assert "[algo-1] Worker 0\n[algo-2] Worker 1\n[algo-3] Worker 2" in run.output
    run = docked.tfsm("train", "--instances", "2", "--", "--status", "5")
    run.ends(5, "The script on algo-2 exited with status 5")


def test_hosts_that_take_different_numbers_of_steps(docked):
    script = shutil.copy(SCRIPTS / "uneven.py", docked / "training/mnist_tf2.py")
    docked.env["TFSM_TIMEOUT_STALL"] = "2"
    run = docked.tfsm("train", "--check", "--instances", "2").ends(1, "Host algo-2 has come to")
    [finding] = json.loads((docked.outputs()[0] / "findings.json").read_bytes())
    assert (finding["rule"], finding["line"]) == ("uneven-hosts", line_of(script, "# at: shard"))
    assert "has begun 5 steps, and algo-2 has left its training after 4" in run.output


@pytest.mark.parametrize("options", [[], ["--eager"]])
def test_two_hosts_train_while_one_is_debugged(docked, options):
    script = shutil.copy(EXAMPLES / "multi_worker.py", docked / "training/mnist_tf2.py")
    place = "optimizer.apply(" if options else 'print(f"Step'
    breakpoints = [(script, text) for text in {place, "optimizer.apply("}]
    run = docked.debug("--instances", "2", "--host", "2", *options, breakpoints=breakpoints)
    stop = run.next_stop()
    assert stop.line == line_of(script, place)
    assert stop.evaluate("os.environ['SM_CURRENT_HOST'], float(loss) > 0") == "('algo-2', True)"
    run.ide.remove_breakpoint(script, stop.line)
    stop.resume()
    weights = [
        line.partition("] ")[2] for line in run.ends(0).output.splitlines() if "Weights:" in line
    ]
    assert ("cannot stop: its graph exchanges values" in run.output) == (not options)
    assert len(weights) == 2 and weights[0] == weights[1]
    assert (docked.outputs()[0] / "model/model.keras").exists()
