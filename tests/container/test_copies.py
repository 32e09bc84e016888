"""Whatever a script does, on either target, the user's files stay as they were."""

import os
import sys

import pytest

from stand_ins import images
from stand_ins.file_server import counting
from stand_ins.hook_run import SCRIPTS
from stand_ins.project import contents

NAMES = ["aliased", "appended", "locked", "moved", "removed", "scaled", "truncated"]
KEEPS_TWO = """
import os, pathlib
folder = pathlib.Path(os.environ["TFSM_CHECKPOINT_DIR"])
print("Found:", found := sorted(file.name for file in folder.iterdir()))
for name in found:
    (folder / name).unlink()
(folder / os.environ["SM_HP_NAME"]).touch()
"""


@pytest.fixture
def plain(docked):
    docked.set(image=f'"{images.OLDEST_PYTHON}"')
    return docked


def fill(project, folder):
    project.set(train=f'"{folder}"')
    for name in (*NAMES, "cats/1"):
        project.write(f"{folder}/{name}", "255")
    project.write(f"{folder}/rows.db", "")
    (project / folder / "locked").chmod(0o444)
    project.use_script((SCRIPTS / "destructive.py").read_text())


def leaves_all(project, *options):
    before = contents(project.folder)
    run = project.tfsm("train", *options).ends(0, "After: 1 255+ dog aliased")
    assert f"Before: {sorted([*NAMES, 'cats', 'rows.db'])}" in run.output
    assert contents(project.folder) == before
    assert (project.outputs()[-1] / "model/moved").read_text() == "moved"
    return run.output


@pytest.mark.parametrize("target", ["container", "process"])
def test_a_small_channel_is_copied(plain, target):
    fill(plain, "rows")
    assert "Too large" not in leaves_all(plain, "--target", target)


def test_a_large_one_gets_an_overlay_on_each_host(plain):
    fill(plain, "a, b:c")
    os.truncate(plain.write("a, b:c/many/large", ""), 50 * 2**30)
    plain.edit(
        "training/mnist_tf2.py",
        '"SM_MODEL_DIR"])',
        '"SM_MODEL_DIR"], os.uname()[1])\nmodel.mkdir()',
    )
    before = contents(plain.folder)
    run = plain.tfsm("train", "--instances", "2").ends(0)
    assert run.output.count("After: 1 255+ dog aliased") == 2 and contents(plain.folder) == before
    assert "Too large" not in run.output or sys.platform != "linux"


@pytest.mark.parametrize("target", ["container", "process"])
def test_with_no_overlay_it_gets_links_that_are_replaced_before_a_write(plain, target):
    """A link that leaves the channel rules an overlay out."""
    fill(plain, "rows")
    for name in ("aliased", "scaled"):
        (plain / "rows" / name).unlink()
        (plain / "rows" / name).symlink_to(plain.write(f"store/{name}", "255"))
    plain.edit_tool("hook/files/copies.py", "COPIED_BYTES = 256", "COPIED_BYTES = 0")
    assert "files of train" in leaves_all(plain, "--target", target)


def test_code_is_a_copy_of_what_a_job_gets_and_what_is_written_there_is_kept(plain):
    plain.write(".gitignore", "*.csv\n")
    for name in ("training/config.yaml", "training/rows.csv", "training/.env", "shared/units.txt"):
        plain.write(name, "mine")
    plain.set(libraries='["shared"]')
    plain.use_script(
        "import os, shared\n"
        "print('Sees', sorted(os.listdir()))\n"
        "os.remove('requirements.txt')\n"
        "for file in ('config.yaml', shared.__path__[0] + '/units.txt'):\n"
        "    open(file, 'w').write('resolved')\n"
        "open('rows.csv')\n"
    )
    before = contents(plain.folder)
    run = plain.tfsm("train").ends(1, "Sees ['config.yaml', 'mnist_tf2.py', 'requirements.txt']")
    assert "A job does not get rows.csv" in run.output and "`include`" in run.output
    assert "source folder: config.yaml, shared/units.txt. That is kept" in run.output
    assert (plain.outputs()[0] / "code/config.yaml").read_text() == "resolved"
    assert contents(plain.folder) == before


@pytest.mark.parametrize("target", ["container", "process"])
def test_each_run_has_its_own_checkpoints_and_may_start_from_anothers(plain, target):
    def train(name, *options):
        return plain.tfsm("train", "--target", target, *options, "--", "--name", name)

    plain.use_script(KEEPS_TWO)
    paper = plain.write("checkpoints/paper.keras", "")
    train("first").ends(0, "Found: []")
    train("second", "--resume", "last").ends(0, "Found: ['first']")
    assert [[f.name for f in run.glob("checkpoints/*")] for run in plain.outputs()] == [
        ["first"],
        ["second"],
    ]
    assert paper.exists()
    plain.set(checkpoints='"checkpoints"')
    assert "which all runs share" in train("third").ends(0, "Found: ['paper.keras']").output


@pytest.mark.parametrize("target", ["container", "process"])
def test_a_replay_changes_and_sends_nothing(docked, tmp_path, target):
    (outside := tmp_path / "outside.txt").write_text("mine")
    script = docked.use_script((SCRIPTS / "reporting.py").read_text())
    docked.set(checkpoints='"checkpoints"', target=f'"{target}"')
    with counting() as (address, connections):
        given = ["--outside", str(outside), "--address", address, "--tell", "no"]
        docked.tfsm("train", "--target", "process", "--", *given).ends(0, "--replay")
        before = contents(docked.folder)
        inside = str(outside if target == "process" else "/opt/ml/input/data/tfsm_original_code/x")
        words = ["--replay", "last", "--", "--tell", "yes", "--outside", inside]
        name = "Debug without Docker" if target == "process" else None
        run = docked.click_debug(name, *words, breakpoints=[(script, "weight = tf.Variable")])
        assert [stop.file for stop in run.stops()] == [script, script]
        run.ends(1, "The failure is still there: NaN reached the loss at step 4, at training/mnist")
        assert run.output.count("Refused\n") == 6 and "127.0.0.1 was passed over" in run.output
        assert contents(docked.folder) == before and outside.read_text() == "mine"
        if target == "process":
            docked.tfsm("train", *words[:4], "download").ends(1, "or add --online")
            assert not connections
            docked.tfsm("train", "--online", *words[:4], "download").ends(1)
        assert len(connections) == (target == "process")


@pytest.mark.parametrize("target", ["container", "process"])
def test_a_secret_comes_from_the_environment_and_is_written_nowhere(plain, target):
    plain.edit("tfsm.toml", "[secrets]", '[secrets]\nTEAM_LOGIN = "team/login"')
    plain.use_script("import os\nprint('Got', v := os.environ['TEAM_LOGIN'], len(v))")
    plain.tfsm("train", "--target", target).ends(2, "has no TEAM_LOGIN")
    plain.env["TEAM_LOGIN"] = "canary-123"
    plain.tfsm("train", "--target", target).ends(0, "Got ****** 10")
    assert "canary" not in (plain.outputs()[0] / "log.txt").read_text()
