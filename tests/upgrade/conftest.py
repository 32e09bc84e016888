import subprocess

import pytest

from stand_ins.environments import REPOSITORY

FIRST_RELEASE = "987fdd6"
UPGRADE_STEP = "from tfsm import settings", "from tfsm.project import settings"  # CHANGELOG.md


@pytest.fixture
def first_release(tmp_path):
    """A clone of the template at that commit."""
    if subprocess.call(["git", "cat-file", "-e", FIRST_RELEASE], cwd=REPOSITORY):
        pytest.skip(f"This checkout's history does not reach back to {FIRST_RELEASE}.")
    clone = tmp_path / "upstream"
    subprocess.run(["git", "clone", "-q", "--no-checkout", REPOSITORY, clone], check=True)
    subprocess.run(["git", "checkout", "-q", "-B", "release", FIRST_RELEASE], cwd=clone, check=True)
    return clone
