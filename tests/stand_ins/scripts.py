"""Scripts that run on more than one target, and what must be seen in them."""

import re
import shutil
from collections import defaultdict

from stand_ins.hook_run import SCRIPTS
from stand_ins.launch import line_of

WAITS = """
import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
open(os.environ["SM_MODEL_DIR"] + "/so-far", "w").close()
print("Training")
time.sleep(100)  # here
"""
FAILURES = [
    ("\ufeffraise ValueError('bad shape')\r\n", 1, "ValueError: bad shape"),
    ("raise SystemExit(7)", 7, "exited with status 7"),
    ("import ctypes\nctypes.string_at(0)", 139, "egmentation fault"),
    ("import os\nos.kill(os.getpid(), 9)", 137, "memory"),
]
# For each marked line of everywhere.py: the value of `seen`, and the least number of stops.
EXPECTED = {
    "constructor": (5, 1),
    "nested build": (2, 1),
    "layer": (2, 4),
    "model": (9, 4),
    "subpackage": (6, 4),
    "loss": (3, 3),
    "metric": (4, 3),
    "train_step": (5, 2),
    "callback": (11, 1),
    "PyDataset": (12, 2),
    "tf.function": (13, 2),
    "custom loop": (14, 2),
    "map": (15, 3),
    "filter": (16, 3),
    "py_function": (17, 3),
    "numpy_function": (18, 3),
    "from_generator": (19, 1),
}
VALUE = "float(__import__('numpy').max(seen))"


def marks(folder):
    for file in (folder / "everywhere.py", folder / "helpers/inner/scaling.py"):
        for name in re.findall("# at: (.*)", file.read_text()):
            yield name, file, line_of(file, f"# at: {name}")


def check_everywhere(run, folder):
    names = {(file, line): name for name, file, line in marks(folder)}
    values, phases = defaultdict(list), set()
    for stop in run.stops():
        name = names[stop.file, stop.line]
        values[name].append(stop.evaluate(VALUE))
        assert not any("tfsm/hook" in file.as_posix() for file in stop.files)
        if name == "layer":
            phases.add(stop.evaluate("phase"))
    run.ends(0, "Elements: [3, 3, 3, 3, 1]")
    assert "Traceback" not in run.output
    assert len(values.pop("construction")) == 1
    assert {name: set(seen) for name, seen in values.items()} == {
        name: {f"{value}.0"} for name, (value, _) in EXPECTED.items()
    }
    assert [name for name, (_, least) in EXPECTED.items() if len(values[name]) < least] == []
    assert phases == {"fit", "evaluate", "predict"}


def use_everywhere(project):
    """Make it the project's script. Give its folder, and a breakpoint for each mark."""
    source = shutil.copytree(SCRIPTS, project / "training", dirs_exist_ok=True)
    project.set(script='"training/everywhere.py"')
    return source, [(file, f"# at: {name}") for name, file, _ in marks(source)]


ENDING = """
def double(n):
    twice = n * 2
    return twice

list(tf.data.Dataset.range(3, 4).map(double))
def fail(culprit):
    raise ValueError(culprit)

fail(3)
"""


def check_every_feature(run, script):
    """Of the NaN hunt with ENDING, and a breakpoint on its NaN's line."""

    def stop_at(text):
        stop = run.next_stop()
        assert (stop.file, stop.line) == (script, line_of(script, text)), run.output
        assert not any("tfsm/hook" in file.as_posix() for file in stop.files)
        return stop

    stop = stop_at("return tf.sqrt(")
    assert stop.evaluate("tfsm.step") == "1"
    assert stop.evaluate("squares").startswith("float32 (16, 1), min ")
    run.ide.remove_breakpoint(script, stop.line)
    run.ide.set_breakpoint(script, line_of(script, "return twice"))
    stop.resume()
    stop = stop_at("return tf.sqrt(")
    assert stop.evaluate("tfsm.step, float(squares[6, 0])") == "(5, 0.0)"
    stop.resume()
    stop = stop_at("return twice")
    assert stop.evaluate("int(twice)") == "6"
    stop.resume()
    stop = stop_at("raise ValueError")
    assert stop.evaluate("culprit") == "3"
    stop.resume()
    assert run.ends(1, "ValueError: 3").output.count("Traceback") == 1
