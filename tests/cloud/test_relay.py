"""The job's end of the way through S3, against moto, with files in the place of a script."""

import os

import pytest

from stand_ins.launch import wait_until
from tfsm.hook.boot import relay
from tfsm.hook.protocol import status
from tfsm.hook.protocol.job import Job
from tfsm.hook.protocol.status import Status

LIVE = "s3://results/job/live"


@pytest.fixture
def start(project, account, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ | project.env)
    monkeypatch.setattr(relay.status, "POLL_SECONDS", 0.05)
    monkeypatch.setattr("boto3.DEFAULT_SESSION", None)
    account.put("s3://results/.keep")

    def running(address=LIVE, **fields):
        status.write(tmp_path, Status("algo-1", step=7, **fields))
        job = Job("", "", output_dir=str(tmp_path), monitor=True, live_address=address)
        return relay.Relay(job, "algo-1", ["algo-1", "algo-2"]).running()

    return running


def test_a_stalled_host_learns_of_the_others_and_takes_no_other_request(start, account, tmp_path):
    account.put(f"{LIVE}/status-algo-2.json", b'{"host": "algo-2", "step": 6}')
    account.put(f"{LIVE}/request", b"record 0123456789abcdef; import os")
    with start(is_stalled=True):
        wait_until(lambda: [each.step for each in status.read(tmp_path)] == [7, 6])
        assert not list(tmp_path.glob(".wants-*"))
        account.put(f"{LIVE}/request", b"record 0123456789abcdef")
        wait_until(status.request_file(tmp_path, "algo-1", status.RECORD).exists)


def test_a_failure_of_a_running_job_opens_first(start, account, tmp_path, tfsm):
    account.add_job("job")
    (tmp_path / "data").mkdir()
    for name in ("algo-1-1-step-3", "algo-1-now-1-step-9"):
        (tmp_path / f"data/tfsm-record-{name}.npz").write_text(name)
    with start():
        wait_until(lambda: "status-algo-1.json" in account.under(LIVE))
        tfsm("train", "--replay", "job", status=2, saying="algo-1-1-step-3.npz is cut short")
        assert "request" not in account.under(LIVE)


@pytest.mark.parametrize("address", ["", "s3://no-such-bucket/live"])
def test_with_no_way_to_s3_the_log_gets_the_status(start, capsys, address):
    said = []
    with start(address):
        wait_until(
            lambda: said.append(capsys.readouterr().err) or "Status: step 7" in "".join(said)
        )
