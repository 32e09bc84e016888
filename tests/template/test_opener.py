"""A project's tfsm/: the archive, and what opens it."""

import shutil

import pytest

from stand_ins.environments import REPOSITORY
from stand_ins.project import Project
from tfsm.common import UNPACKED


@pytest.fixture
def clone(generated, tmp_path):
    shutil.copytree(generated / "tfsm", tmp_path / "tfsm")
    return Project(tmp_path)


def test_several_runs_at_once_unpack_it_once_whatever_modules_the_project_has(clone):
    for name in ("random", "zipfile", "hashlib"):
        clone.write(f"{name}.py", "raise SystemExit('It hides a module of Python.')")
    for run in [clone.tfsm("--version") for _ in range(4)]:
        run.ends(0, "commit")
    [folder] = (clone / UNPACKED).iterdir()
    assert (folder / "tfsm/hook/__main__.py").is_file()


@pytest.mark.parametrize(
    ("harm", "said"),
    [
        (lambda file: file.unlink(), "is missing"),
        (lambda file: file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n")), "is damaged"),
        (lambda file: file.write_text("version https://git-lfs"), "is damaged"),
        (lambda file: (file.parents[1] / ".tfsm").touch(), "Cannot unpack"),
    ],
)
def test_an_archive_that_cannot_be_opened_gets_one_line(clone, harm, said):
    harm(clone / "tfsm/tfsm.zip")
    [line] = clone.tfsm("--version").ends(1).output.splitlines()
    assert said in line and not list(clone.folder.glob(f"{UNPACKED}/*"))


def test_a_checkout_takes_its_place(clone):
    (clone / "tfsm/tfsm.zip").unlink()
    clone.env["TFSM_CHECKOUT"] = str(REPOSITORY)
    clone.tfsm("--help").ends(0, "doctor")
    clone.env["TFSM_CHECKOUT"] = str(REPOSITORY / "docs")
    clone.tfsm("--help").ends(1, "has no src/tfsm")
