import subprocess

import pytest

from stand_ins.environments import REPOSITORY


@pytest.mark.slow
def test_the_readmes_demo(tmp_path):
    demo = ["make", "demo", f"DEMO={tmp_path / 'mnist-debug'}"]
    assert "The failure is gone" in subprocess.check_output(
        demo, cwd=REPOSITORY, stderr=subprocess.STDOUT, text=True
    )
