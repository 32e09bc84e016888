"""A user who is not root is left with none of root's files."""

import os
import subprocess
import sys

import pytest

from stand_ins import images
from stand_ins.engine import docker, run_name
from stand_ins.launch import Launch

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Docker Desktop sees to it")
WRITES = """
import os, time
places = [os.environ[name] for name in ("SM_MODEL_DIR", "TFSM_CHECKPOINT_DIR", "SM_INPUT_DIR")]
for place in (*places, "."):
    os.makedirs(f"{place}/made/deeper")
found = os.popen("find /opt/ml/input/data/sm_drivers -uid 0").read()
print(f"Root's among the drivers: {found}.")
time.sleep(float(os.environ["SM_HP_SECONDS"]))
"""


@pytest.fixture
def as_user(docked, tmp_path):
    """Root runs `tfsm` as a user who may read all, as Python may be in root's home."""
    docked.use_script(WRITES)
    docked.set(image=f'"{images.NO_TENSORFLOW}"')
    docked.folder = docked.folder.rename(tmp_path / 'a, "b"')
    prefix = []
    if os.getuid() == 0:
        subprocess.run(["chown", "-R", "1234:1234", tmp_path], check=True)
        prefix = ["setpriv", "--reuid=1234", "--regid=1234", "--groups=docker"]
        prefix += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]

    def tfsm(*arguments):
        command = [*prefix, docked.python, docked / "tfsm", *arguments]
        return Launch(command, cwd=docked.folder, env=os.environ | {"HOME": str(tmp_path)})

    return tfsm


def test_a_run_leaves_nothing_of_roots(docked, as_user):
    as_user("train", "--", "--seconds", "0").ends(0, "Root's among the drivers: .")
    assert (docked.outputs()[0] / "model/made/deeper").exists()
    assert not [path for path in docked.folder.rglob("*") if path.lstat().st_uid == 0]
    assert not list(docked.folder.glob(".tfsm/runs/*"))


def test_what_a_killed_container_left_can_be_cleaned(docked, as_user):
    run = as_user("train", "--", "--seconds", "100")
    run.wait_for("drivers")
    subprocess.run(["docker", "kill", *docker("container", run_name(docked))], check=True)
    run.ends(1, "ended unexpectedly")
    assert (docked.outputs()[0] / "model/made").stat().st_uid == 0
    as_user("clean", "--yes").ends(0)
    assert not docked.outputs() and not list(docked.folder.glob(".tfsm/runs/*"))


def test_an_image_that_runs_as_the_user_may_write_to_its_copies(docked, as_user):
    docked.write("docker/Dockerfile", f"FROM {images.NO_TENSORFLOW}\nUSER {os.getuid() or 1234}\n")
    docked.set(image='"docker/Dockerfile"')
    docked.use_script("import os\nos.remove(os.environ['SM_CHANNEL_TRAIN'] + '/mnist.npz')")
    as_user("train").ends(0)
    assert (docked / "data/mnist.npz").exists()
