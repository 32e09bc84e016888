"""Projects of earlier releases, with their user's patches and results, updated by cruft."""

import shutil
import subprocess

from stand_ins.engine import assert_in_a_container
from stand_ins.environments import BIN
from stand_ins.launch import line_of
from stand_ins.project import GIT, Project, commit_all, cruft, free_port
from upgrade.conftest import UPGRADE_STEP

SCRIPT = "training/mnist_tf2.py"


def update(project, upstream, template):
    subprocess.run([*GIT, "rm", "-qr", "."], cwd=upstream, check=True)
    shutil.copytree(template, upstream, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".git"))
    commit_all(upstream)
    cruft("update", "--skip-apply-ask", cwd=project.folder, home=upstream.parent)


def test_the_next_command_names_a_changed_file_and_keeps_it(first_release, template, tmp_path):
    subprocess.run([*GIT, "reset", "-q", "--hard", "09147c8"], cwd=first_release, check=True)
    cruft("create", "--no-input", first_release, cwd=tmp_path, home=tmp_path)
    project, name = Project(tmp_path / "mnist-debug"), "tfsm/commands/train.py"
    project.edit(name, "\nfrom", "\n# mine\nfrom")
    project.write("tfsm/hook/__pycache__/old.pyc", "")
    commit_all(project.folder, force=False)
    update(project, first_release, template)
    subprocess.run([BIN / "ruff", "check", "."], cwd=project.folder, check=True)
    project.use_script("print('RESULT')")
    project.tfsm("train", "--target", "process").ends(0, f"your changes to {name}. Your versions")
    [copy] = project.folder.glob(f"tfsm-backup/*/{name}")
    assert "# mine" in copy.read_text() and not (project / "tfsm/hook").exists()
    assert (
        "your changes" not in project.tfsm("train", "--target", "process").ends(0, "RESULT").output
    )


def test_a_patch_is_merged_and_the_click_still_stops(first_release, template, image, tmp_path):
    cruft("create", "--no-input", first_release, cwd=tmp_path, home=tmp_path)
    project = Project(tmp_path / "mnist-debug")
    commit_all(project.folder, force=False)
    project.edit(".run/Debug Server.run.xml", "4200", str(free_port()))
    project.set(image=f'"{image}"', epochs=1)
    project.edit("tfsm/__main__.py", "sys.exit(main())", 'print("patched")\nsys.exit(main())')
    project.write("training/nothing.py", "")
    project.tfsm("train", "--script", "training/nothing.py").ends(0, "patched")
    [old_run], settings = project.outputs(), (project / "tfsm.toml").read_bytes()
    commit_all(project.folder, force=False)

    update(project, first_release, template)
    # cruft exits with 0 after a conflict too.
    assert not subprocess.check_output([*GIT, "ls-files", "--unmerged"], cwd=project.folder)
    assert not list(project.folder.glob("tfsm/**/*.rej"))
    assert {file.name for file in project.folder.glob("tfsm/*.py")} == {
        "__init__.py",
        "__main__.py",
    }
    assert (project / "tfsm.toml").read_bytes() == settings

    click = project.click_debug(breakpoints=[(SCRIPT, "return (images - mean)")])
    stop = click.next_stop()
    assert (stop.file, stop.line) == (
        project / SCRIPT,
        line_of(project / SCRIPT, "(images - mean)"),
    )
    assert stop.variables()["images"].startswith("float32 (64, 28, 28), min 0, max 1")
    assert_in_a_container(stop, project)
    click.ide.remove_breakpoint(stop.file, stop.line)
    stop.resume()
    click.ends(0, "patched")

    project.edit("tests/test_training.py", *UPGRADE_STEP)
    assert b"3 passed" in subprocess.check_output(
        [project.python, "-m", "pytest"], cwd=project.folder
    )
    project.tfsm("data", "--url", (project / "data/mnist.npz").as_uri()).ends(1, "wrong checksum")
    project.tfsm("clean", "--yes").ends(0, "logs of 2 runs")
    assert not old_run.exists()
