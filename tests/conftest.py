import io
import os
import re
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

sys.dont_write_bytecode = True  # caches in the template's folder would be copied into projects

from stand_ins import images  # noqa: E402
from stand_ins import project as projects  # noqa: E402
from stand_ins.launch import Launch  # noqa: E402
from tfsm.commands import cli  # noqa: E402
from tfsm.common import interrupts  # noqa: E402
from tfsm.engine import checks  # noqa: E402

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
    patterns = [re.escape(line).replace(r"\*", ".*") for line in lines if line[:1].isalpha()]
    extended = re.compile(f"tests/({'|'.join(patterns)})(@.*)?")
    for item in items:
        if extended.fullmatch(item.nodeid):
            item.add_marker(pytest.mark.extended)
        if "image" in item.fixturenames:
            item.add_marker(pytest.mark.docker)
            item.add_marker(pytest.mark.slow)
    items.sort(key=lambda item: "image" in item.fixturenames)  # CI is still building it at first


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    return projects.snapshot_template(tmp_path_factory.mktemp("template"))


@pytest.fixture(scope="session")
def generated(template, tmp_path_factory):
    """With the default answers. Tests change only their own copy, `project`."""
    output = tmp_path_factory.mktemp("generated")
    projects.cookiecutter(template, output).ends(0)
    return output / "mnist-debug"


@pytest.fixture
def project(generated, tmp_path):
    return projects.Project.copy(generated, tmp_path / "mnist-debug")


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
