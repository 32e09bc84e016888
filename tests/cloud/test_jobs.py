"""Following a job, and `tfsm jobs`."""

import re
import shutil
import threading
import time
from types import SimpleNamespace

import pytest

from tfsm.common import aws
from tfsm.targets.cloud import watch

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("aws")]
TRACEBACK = 'Traceback\n  File "/opt/ml/input/data/code/mnist_tf2.py", line 3\nValueError: no\n'


@pytest.fixture
def clone(project):
    return shutil.copytree(project.folder, project.folder.with_name("another name"))


def test_the_list_has_this_projects_jobs_from_any_clone(account, submit, tfsm, clone):
    assert not tfsm("jobs", saying="There is no job of mnist-debug in eu-west-1").out
    old = account.add_job("mnist-debug-20260101120000")
    old.end("Stopped", SecondaryStatus="MaxRuntimeExceeded")
    for name in ("other-1", "other-2", "other-3", "mnist-debug-2-20260101-120000-abcdef"):
        account.add_job(name)
    failed, running = submit(), submit()
    failed.end("Failed", FailureReason="ValueError: no\nAt train.py:3.")
    rows = [re.split("  +", line) for line in tfsm("jobs", folder=clone).out.splitlines()[1:]]
    assert [[name, state, why] for name, state, _, _, why in rows] == [
        [old.name, "Stopped", "MaxRuntimeExceeded"],
        [failed.name, "Failed", "ValueError: no At train.py:3."],
        [running.name, "InProgress", "Training"],
    ]
    assert re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d 0:00:\d\d", " ".join(rows[1][2:4]))


def test_stop_follow_and_fetch_from_another_clone(
    project, account, submit, tfsm, clone, monkeypatch
):
    job = submit()
    tfsm("jobs", "fetch", job.name, folder=clone, status=1, saying="is still running")
    tfsm("jobs", "stop", job.name, folder=clone, saying=f"tfsm jobs logs {job.name}")
    assert account.states[job.name]["TrainingJobStatus"] == "Stopping"
    job.log(TRACEBACK)
    job.save("model", {"1/saved_model.pb": b"m", "latest": "1", "best": "/opt/ml/checkpoints/3"})
    job.save("output", {"plot.png": b"p"})
    to_end = watch.to_end  # the job ends only once the command has found it running
    monkeypatch.setattr(watch, "to_end", lambda *given: job.end("Stopped") or to_end(*given))
    run = tfsm("jobs", "logs", job.name, folder=clone, saying="ended as Stopped.")
    assert run.out == TRACEBACK.replace("/opt/ml/input/data/code", str(clone / "training"))
    assert "leads outside the model or is no file: best. The whole model is in" in run.said
    output = clone / "output" / project.outputs()[0].name
    assert (output / "model/latest/saved_model.pb").read_bytes() == b"m"
    assert (output / "data/plot.png").exists() and (output / "model.tar.gz").exists()

    account.logs.delete_log_group(logGroupName=watch.LOG_GROUP)
    tfsm("jobs", "logs", job.name, folder=clone, saying=f"tfsm jobs fetch {job.name}")
    assert (output / "log.txt").read_text() == run.out
    tfsm("jobs", "stop", job.name, saying="is already Stopped")
    for name in ("never", "../x"):
        tfsm("jobs", "fetch", name, status=2, saying="`tfsm jobs`")


def test_a_failed_submit_still_gets_its_results(project, account, tfsm):
    def fail():
        job = account.latest()
        job.log("one\ntwo\nthe last line")
        job.save("model", {"half": b"m"})
        account.put(f"{job.output}/output/plain/notes.txt")  # as with CompressionType NONE
        job.end("Failed", FailureReason="ValueError: no")

    threading.Thread(target=fail).start()
    run = tfsm("submit", "--yes", status=1, saying="ended as Failed: ValueError: no")
    [output] = project.outputs()
    assert run.out == (output / "log.txt").read_text() == "one\ntwo\nthe last line\n"
    assert (output / "model/half").exists() and (output / "data/plain/notes.txt").exists()


def test_late_lines_are_read_and_a_job_that_is_being_deleted_has_ended(account, tfsm, monkeypatch):
    job = account.add_job("any", TrainingJobStatus="Deleting")
    late = iter([None, "algo-1", None, None, "algo-2"])

    def wait(_):
        if host := next(late, None):
            job.log(f"from {host}", host)

    monkeypatch.setattr(watch, "time", SimpleNamespace(sleep=wait, time=time.time))
    run = tfsm("jobs", "logs", job.name, saying="ended as Deleting")
    assert run.out == "from algo-1\nfrom algo-2\n"


@pytest.mark.parametrize(
    ("chosen", "used"), [({}, "standard"), ({"AWS_RETRY_MODE": "adaptive"}, "adaptive")]
)
def test_retries_are_standard_unless_the_user_has_chosen(
    project, account, monkeypatch, chosen, used
):
    for name, value in (project.env | chosen).items():
        monkeypatch.setenv(name, value)
    assert aws.session("eu-west-1").client("logs").meta.config.retries["mode"] == used


def test_an_error_while_waiting_ends_in_the_way_back(account, tfsm):
    account.refusals["describe_training_job"] = "ExpiredTokenException"
    said = tfsm("submit", "--yes", status=1, saying="credentials have expired").said
    job = account.latest()
    assert said.endswith(f"tfsm jobs logs {job.name}\n")
    account.refusals.clear()
    account.put(f"{job.output}/model.tar.gz", b"cut")
    job.end()
    said = tfsm("jobs", "fetch", job.name, status=1, saying="Cannot unpack").said
    assert said.endswith(f"tfsm jobs fetch {job.name}\n")


def test_an_earlier_releases_job_shows_no_chatter(project, account, tfsm):
    job = account.add_job("mnist-debug-20260101120000", TrainingJobStatus="Completed")
    job.log(
        "Starting training script\n++ python3 --version\nMY_PLACE=nowhere\nExecuting command: x\n"
        "++ eval x\nEpoch 1\nTraining Container Execution Completed"
    )
    assert tfsm("jobs", "logs", job.name).out == "Epoch 1\n"
    assert "python3 --version" in tfsm("jobs", "logs", job.name, "--verbose").out
    job.save("model", {"weights": b"m"})
    tfsm("jobs", "fetch", job.name, saying="ended as Completed")
    [output] = project.outputs()
    assert (output / "model/weights").exists()
