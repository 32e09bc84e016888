import io
import os
import shutil
import subprocess
import sys
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from stand_ins import images
from stand_ins import project as projects
from stand_ins.environments import TOOLS
from stand_ins.launch import Launch
from tfsm.commands import cli
from tfsm.common import interrupts
from tfsm.docker import checks

projects.isolate()
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # before -m looks at the marks
def pytest_collection_modifyitems(items):
    lines = Path(__file__).with_name("extended.txt").read_text(encoding="utf-8").splitlines()
    patterns = [line for line in lines if line[:1] not in "#"]
    for item in items:
        name = item.nodeid.removeprefix("tests/").partition("@")[0]
        matches = (p for p in patterns if fnmatchcase(name, p.lstrip("!").replace("[", "[[]")))
        if not [*matches, "!"][0].startswith("!"):
            item.add_marker(pytest.mark.extended)
        # A worker imports each TensorFlow once, so one worker takes all of a rarer one's tests.
        version = getattr(item, "callspec", None) and item.callspec.params.get("tensorflow")
        if version and version != "2.21" and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(version))
        if "image" in item.fixturenames:
            item.add_marker(pytest.mark.docker)
            item.add_marker(pytest.mark.slow)
    # A container's test mostly waits, so those are spread evenly among the ones that compute.
    kinds = [
        [i for i in items if ("image" in i.fixturenames) == wanted] for wanted in (False, True)
    ]
    progress = {item: number / len(kind) for kind in kinds for number, item in enumerate(kind)}
    progress |= {item: 0.2 + 0.8 * progress[item] for item in kinds[1]}  # CI is building the images
    items.sort(key=progress.get)


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    return projects.snapshot_template(tmp_path_factory.mktemp("template"))


@pytest.fixture(scope="session")
def generated(template, tmp_path_factory):
    """With the default answers. Tests change only their own copy, `project`."""
    output = tmp_path_factory.mktemp("generated")
    projects.cookiecutter(template, output).ends(0)
    return output / "mnist-debug"


@pytest.fixture(scope="session")
def compiled(generated, tmp_path_factory):
    """Or each test would compile the tool anew, for the launcher and for its container."""
    folder = tmp_path_factory.mktemp("compiled") / generated.name
    shutil.copytree(generated, folder, ignore=shutil.ignore_patterns(".venv"))
    subprocess.run([sys.executable, folder / "tfsm", "--version"], check=True)  # it unpacks
    for python in filter(os.path.exists, [sys.executable, TOOLS / "python-3.12/bin/python"]):
        subprocess.run([python, "-m", "compileall", "-q", folder / ".tfsm/tool"], check=True)
    return folder


@pytest.fixture
def project(compiled, tmp_path):
    return projects.Project.copy(compiled, tmp_path / "mnist-debug")


@pytest.fixture(scope="session")
def image():
    if (engine := checks.engine()).fix:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(engine.finding)
    images.build_all()
    return images.TENSORFLOW


@pytest.fixture
def docked(project, image):
    """A project that runs in the test image."""
    project.set(image=f'"{image}"')
    yield project
    end_launches()
    project.env.clear()
    if list(project.folder.glob(".tfsm/*/tfsm-*")):
        project.tfsm("clean", "--yes").ends(0)


@pytest.fixture(autouse=True)
def _nothing_outlives_a_test():
    yield
    end_launches()


def end_launches():
    while Launch.running:
        Launch.running.pop().close()


@pytest.fixture
def command(monkeypatch, capsys):
    """Run the checkout's own tfsm in this process, and give what it said."""

    def run(folder, *arguments, status=0, answer=""):
        monkeypatch.chdir(folder)
        monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
        monkeypatch.setattr(interrupts, "install", lambda: None)
        ended, said = cli.main(list(map(str, arguments))), capsys.readouterr().err
        assert ended == status, said
        return said

    return run
