"""`tfsm data`, against a server on loopback."""

import hashlib
import re

from stand_ins.file_server import serving


def test_a_download_with_the_right_checksum_lands_once(project):
    sample = (project / "data/mnist.npz").read_bytes()
    [checksum] = re.findall("[0-9a-f]{64}", (project / "fetch_mnist.py").read_text())
    project.edit("fetch_mnist.py", checksum, hashlib.sha256(sample).hexdigest())
    with serving(project / "data") as address:
        project.tfsm("data", "--url", f"{address}mnist.npz").ends(0, "Fetched 0.8 MB")
    project.tfsm("data", "--url", f"{address}mnist.npz").ends(0)
    assert (project / "data/mnist-full.npz").read_bytes() == sample


def test_a_wrong_or_missing_download_leaves_nothing(project):
    with serving(project / "data") as address:
        project.tfsm("data", "--url", f"{address}mnist.npz").ends(1, "wrong checksum")
        project.tfsm("data", "--url", f"{address}gone").ends(1, "The shipped sample still works")
    assert sorted(file.name for file in (project / "data").iterdir()) == ["README.md", "mnist.npz"]


def test_a_project_that_has_dropped_the_sample_is_told(project):
    (project / "fetch_mnist.py").unlink()
    project.tfsm("data").ends(2, "has no fetch_mnist.py")
    assert "MNIST" not in project.tfsm("--help").ends(0).output
