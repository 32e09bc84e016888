"""A script starts and ends under `tfsm train` as it does under plain Python."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow
LATE = (
    "import atexit, threading, time\ndef late(word):\n    time.sleep(0.3)\n    print('>', word)\n"
)
SCRIPTS = {
    "handlers": LATE
    + "atexit.register(late, 1)\natexit.register(late, 2)\natexit.register(print, '> 3')\n"
    "atexit.unregister(print)\natexit.register(lambda: 1 / 0)\n"
    "threading.Timer(0, late, [0]).start()",
    "pool": LATE
    + "from concurrent.futures import ThreadPoolExecutor\npool = ThreadPoolExecutor()\n"
    "pool.submit(late, 0)\nraise SystemExit(3)",
    "main": "print('>', sorted(globals()), __builtins__.__name__, type(__loader__).__name__)",
    "closed": "import os, sys\nprint('> 0')\n"
    "with open(os.devnull, 'w') as sys.stdout:\n    print('> 1')",
    "closed console": "import sys\nprint('> 0')\nsys.stdout.close()",
    "own module": "import secrets\nprint('>', secrets.OWN)",
    "fork": "import os\nif pid := os.fork():\n    print('>', os.waitpid(pid, 0)[1])",
}


@pytest.mark.parametrize(
    "name", [name for name in SCRIPTS if name != "fork" or sys.platform == "linux"]
)
def test_its_lines_and_status_are_the_same_and_ours_come_last(project, name):
    script = project / project.use_script(SCRIPTS[name])
    project.write("training/secrets.py", "OWN = 1")
    plain = subprocess.run([sys.executable, "-B", script], capture_output=True, text=True)
    lines = project.tfsm("train", "--target", "process").ends(plain.returncode).output.splitlines()
    assert [line for line in lines if line.startswith(">")] == plain.stdout.splitlines() != []
    assert [line for line in lines if line.startswith(("tfsm: Done", "tfsm: The script"))] == lines[
        -1:
    ]


def test_the_hook_takes_no_module_of_the_users_for_the_librarys(project):
    project.write("training/statistics.py", "print('Ran')\nOWN = 1")
    project.use_script(
        "import tensorflow as tf\n"
        "weight = tf.Variable(9.0)\n"
        "for _ in range(30):\n"
        "    with tf.GradientTape() as tape:\n"
        "        loss = weight**2\n"
        "    weight.assign_sub(0.01 * tape.gradient(loss, weight))\n"
        "print('Trained')\n"
        "import statistics\n"
        "assert statistics.OWN\n"
    )
    project.tfsm("train", "--target", "process", "--check").ends(0, "Trained\nRan\n")


def test_a_finding_names_the_users_own_file_and_not_its_copy(project):
    project.write("data/cats/1.png", "broken")
    project.use_script(
        "import os, keras\n"
        "model = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(1)])\n"
        "model.compile('sgd', 'mse')\n"
        "model.fit(keras.utils.image_dataset_from_directory(os.environ['SM_CHANNEL_TRAIN']))\n"
    )
    run = project.tfsm("train", "--target", "process", "--check")
    run.ends(1, f"It failed on the file {project / 'data/cats/1.png'}")
