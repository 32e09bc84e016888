"""The commands of the README and the tutorial, as they are written, and the manual's links."""

import os
import re
import shutil
import subprocess
from urllib.parse import unquote

import pytest

from stand_ins.environments import BIN, REPOSITORY
from stand_ins.launch import Launch, line_of
from stand_ins.repository import repository
from tfsm.scaffold import home

SCRIPT = "training/mnist_tf2.py"
TUTORIAL = (REPOSITORY / "docs/tutorial.md").read_text("utf-8")


def commands(page):
    blocks = re.findall(r"(?s)```sh\n(.*?)```", page)
    return [line for block in blocks for line in block.splitlines()]


def shell(line, folder, **variables):
    env = os.environ | {"PATH": os.pathsep.join([str(BIN), os.environ["PATH"]])} | variables
    return Launch(["sh", "-c", line], cwd=folder, env=env)


def quoted(text):
    assert text in " ".join(TUTORIAL.split())
    return text


@pytest.mark.slow
def test_the_readmes_commands(template, tmp_path):
    """The template's address is the only change. Enter is pressed at each question."""
    page = (REPOSITORY / "README.md").read_text("utf-8")
    page = re.sub(
        rf"(gh:|git\+https://github.com/){home.HOME[3:]}", f"git+{template.as_uri()}", page
    )
    generate, init, install, *others = commands(page)
    assert [line.split()[:2] for line in others] == [["make", "demo"], ["make", "test"]]
    (tmp_path / "rc").write_text(f"cookiecutters_dir: '{tmp_path}/c'\nreplay_dir: '{tmp_path}/r'")
    shell(f"yes '' | {generate}", tmp_path, COOKIECUTTER_CONFIG=str(tmp_path / "rc")).ends(
        0, "Next"
    )
    shell(f"yes | {init}", repository(tmp_path / "team").folder).ends(0, "scripts/train.py")
    shell(install, tmp_path, UV_TOOL_DIR=f"{tmp_path}/t", UV_TOOL_BIN_DIR=str(tmp_path)).ends(0)
    shell("../tfsm data --url file:none", tmp_path / "mnist-debug").ends(1, "Cannot fetch")
    assert (tmp_path / "mnist-debug/.tfsm/tool").is_dir()  # it has run the project's own version


@pytest.mark.slow
def test_the_readmes_demo(tmp_path):
    demo = ["make", "demo", f"DEMO={tmp_path / 'mnist-debug'}"]
    assert "The failure is gone" in subprocess.check_output(
        demo, cwd=REPOSITORY, stderr=subprocess.STDOUT, text=True
    )


@pytest.mark.slow
def test_the_tutorials_commands(project):
    train, replay, hang, status = commands(TUTORIAL)
    shutil.copy(REPOSITORY / "docs/examples/late_nan.py", project / "training")
    shell(train, project.folder, TFSM_TARGET="process").ends(0, quoted("step 402"))
    shell(replay, project.folder, TFSM_TARGET="process").ends(1)  # in place of the click
    project.edit("training/late_nan.py", "/ deviation", "/ " + quoted("(deviation + 1e-6)"))
    gone = quoted("tfsm: The failure is gone: step 402 now runs without it.")
    shell(replay, project.folder, TFSM_TARGET="process").ends(0, gone)

    shutil.copy(REPOSITORY / "docs/examples/hang.py", project / "training")
    hanging = shell(f"exec {hang}", project.folder, TFSM_TARGET="process", TFSM_TIMEOUT_STALL="2")
    hanging.wait_for(re.search("tfsm: Training waits.*", TUTORIAL)[0])
    shell(status, project.folder).ends(0, quoted("yield ready.get()"))


def test_the_tutorials_edits(docked):
    logarithm = quoted("return tf.math.log(images - mean)")
    docked.edit(SCRIPT, "return (images - mean) / (deviation + 1e-6)", logarithm)
    click = docked.click_debug()
    assert click.next_stop().line == line_of(docked / SCRIPT, logarithm)
    click.wait_for(re.search("tfsm: NaN.*", TUTORIAL)[0])
    click.close()

    docked.edit(SCRIPT, logarithm, "return images")
    docked.edit(SCRIPT, " / 255.0", "")
    stop = docked.click_debug().next_stop()
    assert stop.line == line_of(docked / SCRIPT, "Conv2D")
    assert quoted(f"stops at step {stop.evaluate('tfsm.step')},")


def test_each_link_leads_somewhere():
    def anchors(file):
        headings = re.findall(r"(?m)^#+ (.*)", file.read_text("utf-8"))
        return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}

    for page in [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / unquote(name) if name else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (
                page,
                name,
                anchor,
            )
