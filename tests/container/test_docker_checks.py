"""A machine whose Docker is missing or unusable."""

import os
import shutil

from stand_ins.environments import BIN


def test_no_docker(project):
    project.env["PATH"] = str(BIN)
    run = project.tfsm("train").ends(1, "Docker is not installed")
    assert "--target process" in run.output
    assert not project.outputs() and not list(project.folder.glob(".tfsm/runs/*"))


def test_engine_down(docked, tmp_path):
    docked.env["DOCKER_HOST"] = f"unix://{tmp_path}/none"
    docked.tfsm("train").ends(1, "The Docker engine is not running")
    docked.tfsm("doctor").ends(1, "FIX Docker")


def test_no_compose(docked, tmp_path):
    (tmp_path / "bin").mkdir()
    wrapper = tmp_path / "bin/docker"  # hides the plug-in, wherever that is installed
    wrapper.write_text(f'#!/bin/sh\n[ "$1" != compose ] && exec {shutil.which("docker")} "$@"\n')
    wrapper.chmod(0o755)
    docked.env["PATH"] = str(tmp_path / "bin")
    docked.tfsm("train").ends(1, "Docker Compose is missing")


def test_compose_as_a_plug_in(docked, tmp_path):
    if standalone := shutil.which("docker-compose"):
        (tmp_path / "docker/cli-plugins").mkdir(parents=True)
        (tmp_path / "docker/cli-plugins/docker-compose").symlink_to(standalone)
        docked.env["DOCKER_CONFIG"] = str(tmp_path / "docker")
    docked.use_script("print('Trained')")
    docked.tfsm("train").ends(0, "Trained")
    docked.write("training/requirements.txt", "numpy")  # or else doctor imports TensorFlow
    docked.tfsm("doctor").ends(0, "docker compose, version")


def test_a_compose_that_hangs_is_given_up(docked):
    wrappers = {
        "docker": f'[ "$1" != compose ] && exec {shutil.which("docker")} "$@"',
        "docker-compose": '[ "$1" = version ] || exec sleep 100',
    }
    for name, line in wrappers.items():
        docked.write(f"bin/{name}", f"#!/bin/sh\n{line}\n").chmod(0o755)
    docked.env["PATH"] = os.pathsep.join([str(docked / "bin"), os.environ["PATH"]])
    docked.env["TFSM_TIMEOUT_START"] = "6"
    docked.tfsm("train").ends(1, "Docker Compose did not start the container within 6 s")
    assert not docked.outputs() and not list(docked.folder.glob(".tfsm/runs/*"))
