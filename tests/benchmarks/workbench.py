"""Fresh projects in the test image, and the rivals that run in the same image."""

import itertools
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from stand_ins import images
from stand_ins import project as projects
from stand_ins.launch import Launch
from tfsm.common import pip_config
from tfsm.docker import client
from tfsm.ide.debugger import DEFAULT_BUILD
from tfsm.targets import sdk_environment

SCRIPTS = Path(__file__).parent / "scripts"
SCRIPT = "training/mnist_tf2.py"


class Workbench:
    def __init__(self, folder):
        self.folder = folder
        self._numbers = itertools.count()
        (folder / "template").mkdir()
        self.template = projects.snapshot_template(folder / "template")
        self.generated = self.generate()

    def generate(self):
        output = self.new_folder()
        projects.cookiecutter(self.template, output, f"image={images.TENSORFLOW}").ends(0)
        return output / "mnist-debug"

    def new_folder(self):
        return self.folder / str(next(self._numbers))

    def new_project(self):
        return projects.Project.copy(self.generated, self.new_folder())


@contextmanager
def workbench():
    projects.isolate()
    images.build_all()
    with TemporaryDirectory() as folder:
        yield Workbench(Path(folder))


@contextmanager
def closing(launch):
    try:
        yield launch
    finally:
        launch.close()


def bare_container(*arguments, options=(), ide=None):
    command = [
        "docker",
        "run",
        "--rm",
        "--init",
        *options,
        images.TENSORFLOW,
        "python3",
        "-u",
        *arguments,
    ]
    return closing(Launch(command, ide))


@contextmanager
def recipe(project, breakpoint):
    """On the host's network, as the recipe's host name does not resolve on Linux."""
    project.write("training/requirements.txt", f"pydevd-pycharm=={DEFAULT_BUILD}\n")
    root = project / f"tfsm-recipe-{time.time_ns()}"
    root.mkdir()
    variables = {"TFSM_DEBUG_PORT": project.port, **pip_config.build_arguments()}
    command = [sys.executable, SCRIPTS / "recipe.py", images.TENSORFLOW, root]
    command += [f"{name}={value}" for name, value in variables.items()]
    environment = os.environ | sdk_environment.offline(root) | {"PYTHONPATH": str(project.folder)}
    launch = Launch(
        command,
        project.debug_server(breakpoint),
        cwd=project.folder,
        env=environment | {"PYTHONUNBUFFERED": "1"},
    )
    try:
        yield launch
    finally:
        client.remove_compose_project(root.name)
        launch.close()


def listed(kind, *options):
    """The ids that Docker has of one kind, such as "container"."""
    return set(subprocess.check_output(["docker", kind, "ls", "-q", *options], text=True).split())
