"""The locks hold one version of each package, for every supported Python and system."""

import itertools

import pytest
from packaging.requirements import Requirement

from locks import renew
from stand_ins.environments import LOCKS, SHIPPED
from tfsm.project import environments, packages, training_image

SYSTEMS = [("linux", "x86_64"), ("linux", "aarch64"), ("darwin", "arm64"), ("win32", "AMD64")]
SLIM = training_image.SLIM.with_name("slim-lock.txt")


def versions(files, minor, system, machine):
    """By name. No two lines may disagree."""
    where = {"python_version": f"3.{minor}", "python_full_version": f"3.{minor}.9"}
    where |= {"sys_platform": system, "platform_machine": machine}
    where |= {"os_name": "nt" if system == "win32" else "posix"}
    found = {}
    for line in (line for file in files for line in file.read_text().splitlines()[1:]):
        pin = Requirement(line)
        [only] = pin.specifier
        assert only.operator == "=="
        if not pin.marker or pin.marker.evaluate(where):
            assert found.setdefault(pin.name, only.version) == only.version, line
    return found


@pytest.mark.parametrize(("python", "system"), [*itertools.product(environments.PYTHONS, SYSTEMS)])
def test_each_lock_gives_what_is_declared_and_the_tests_run_on_the_same(python, system):
    for name, wanted in renew.FOR_USERS.items():
        locked = versions([SHIPPED / f"{name}.txt"], python[1], *system)
        for each in map(Requirement, wanted):
            if not each.marker:
                assert locked[packages.name_of(each.name)] in each.specifier, "make locks"
    together = versions([*SHIPPED.iterdir(), LOCKS / "development.txt"], python[1], *system)
    assert "mlflow" not in together


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_slim_pins_what_its_dockerfile_installs_at_the_process_targets_versions(machine):
    locked = versions([SLIM], 12, "linux", machine)
    assert " ".join(renew.SLIM) in training_image.SLIM.read_text()
    assert locked.keys() >= {*renew.SLIM, "tensorflow", "nvidia-cudnn-cu12"}
    assert versions([SHIPPED / "process.txt"], 12, "linux", machine).items() <= locked.items()
