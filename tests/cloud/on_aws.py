"""`make test-aws`: the sample as a real job, on your own AWS account. AWS charges for it."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from stand_ins.environments import REPOSITORY


def check(folder, env=None):
    """Submit the project's sample, follow it and fetch its model. Each failure is an exception."""

    def tfsm(*arguments, **options):
        command = [sys.executable, folder / "tfsm", *arguments]
        return subprocess.run(command, cwd=folder, env=env, check=True, text=True, **options)

    submit = ["submit", "--yes", "--no-wait", "--", "--epochs", "1"]
    name = tfsm(*submit, stdout=subprocess.PIPE).stdout.split()[-1]
    tfsm("jobs", "logs", name)
    tfsm("jobs", "fetch", name)
    [row] = [r for r in tfsm("jobs", stdout=subprocess.PIPE).stdout.splitlines() if name in r]
    assert "Completed" in row, row
    [output] = folder.glob("output/*")
    assert "loss" in (output / "log.txt").read_text(encoding="utf-8"), "The log has no training."
    assert list(output.glob("model/**/saved_model.pb")), "No model was fetched."


def main():
    if os.environ.get("CI"):
        sys.exit("This test costs money, so it never runs in CI.")
    if not os.environ.get("TFSM_ROLE"):
        sys.exit("Set TFSM_ROLE to an execution role, and TFSM_REGION unless your profile has one.")
    from cookiecutter.main import cookiecutter

    with tempfile.TemporaryDirectory() as scratch:
        folder = cookiecutter(str(REPOSITORY), no_input=True, output_dir=scratch)
        check(Path(folder), env={"TFSM_MAX_HOURS": "0.5", **os.environ})
    print("Passed. The job's files are still in the bucket, under mnist-debug/.")


if __name__ == "__main__":
    main()
