"""What the Docker engine holds for a run, asked without the code under test."""

import subprocess

from stand_ins.launch import wait_until


def run_name(project):
    return wait_until(
        lambda: next((p.name for p in project.folder.glob(".tfsm/runs/*/") if p.is_dir()), None)
    )


def docker(kind, name, *options):
    label = f"label=com.docker.compose.project={name}"
    return subprocess.check_output(
        ["docker", kind, "ls", "-q", *options, "--filter", label], text=True
    ).split()


def assert_cleared(project, name):
    assert not docker("container", name, "--all") and not docker("network", name)
    assert not docker("volume", name) and not list(project.folder.glob(".tfsm/runs/*"))


def assert_in_a_container(stop, project):
    """Docker names a container's host after its id. /.dockerenv may exist outside one too."""
    [container] = docker("container", run_name(project))
    assert stop.evaluate("__import__('socket').gethostname()").strip("'") == container
