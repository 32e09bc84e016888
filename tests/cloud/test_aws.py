"""A job from end to end: the command against moto, and its entry point in a real container."""

import io
import json
import re
import shutil
import signal
import subprocess
import sys

import pytest

from cloud import on_aws
from stand_ins.aws import KEYS, REGION
from stand_ins.environments import SHIPPED, make_environment
from stand_ins.hook_run import EXAMPLES, SCRIPTS
from stand_ins.launch import line_of, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("aws")]


def test_submit_uploads_streams_and_fetches(project, account, image, tmp_path):
    saves = "\nopen(os.environ['SM_MODEL_DIR'] + '/weights', 'w').close()"
    report = (SCRIPTS / "report.py").read_text().replace('"MY_", ', "")
    project.use_script(
        f"import shared, tfsm.hook.protocol.console\n{report}{saves}\nos.environ['MY_PLACE']"
    )
    project.write("../shared/__init__.py", "")
    project.set(libraries='["../shared"]', train='"data"\nmy-test = "data"')
    project.edit("tfsm.toml", "[environment]", '[environment]\nMY_PLACE = "nowhere"')
    typed = ["--rate", "1.10", "--note", "it's $HOME é"]
    options = ["--instances", "2", "--instance-type", "ml.g5.xlarge", "--", *typed]
    run = project.tfsm("submit", *options, stdin=subprocess.PIPE)
    run.wait_for("Start it? [y/N]")
    assert "2 x ml.g5.xlarge" in run.output and not account.buckets()
    run.process.stdin.write(b"y\n")
    run.process.stdin.close()
    run.wait_for("Started the job")

    job = account.latest()
    tag = "2.21.0-gpu-py312-cu129-amzn2023-sagemaker"
    uri = f"763104351884.dkr.ecr.{REGION}.amazonaws.com/tensorflow-training:{tag}"
    assert job["AlgorithmSpecification"]["TrainingImage"] == uri
    assert job["ResourceConfig"]["InstanceCount"] == 2
    container = job.start(tmp_path / "ml", image).ends(0)
    first, reported = container.output.splitlines()
    assert first == "tfsm: Starting mnist_tf2.py." and "nowhere" not in reported
    found = json.loads(reported.removeprefix("Report: "))
    assert found["arguments"][-4:] == typed
    assert json.loads(found["variables"]["TF_CONFIG"])["task"]["index"] == 1
    assert found["variables"]["SM_CHANNEL_MY_TEST"] == "/opt/ml/input/data/my-test"
    assert (tmp_path / "ml/input/data/my-test/mnist.npz").exists()

    job.finish(container, "Completed")
    assert run.ends(0, "100%|").output.count("[algo-2] Report: ") == 1
    assert "sagemaker.config" not in run.output
    assert (project.outputs()[0] / "model/weights").exists()


def test_submit_needs_no_package_beyond_the_locks(project, account, tmp_path):
    locks = [f"-r{SHIPPED / name}.txt" for name in ("tool", "sdk")]
    project.python = make_environment(tmp_path / "locked", sys.executable, "--no-deps", *locks)
    project.use_script("")
    run = project.tfsm("submit", "--yes", "--no-wait").ends(0, "Started the job")
    assert account.latest().name in run.output and "Installing" not in run.output


def test_ctrl_c_says_how_to_stop_the_job_and_how_to_come_back(project, account):
    job = account.add_job("any")
    run = project.tfsm("jobs", "logs", job.name)
    run.wait_for("tfsm: Training.")
    run.process.send_signal(signal.SIGINT)
    run.ends(130, f"stop-training-job --region {REGION} --training-job-name any")
    assert "tfsm jobs stop any" in run.output and run.output.endswith("tfsm jobs logs any\n")


def test_nothing_is_spent_without_credentials_or_a_yes(project, account, tfsm, monkeypatch):
    project.set(image=f'"123456789012.dkr.ecr.{REGION}.amazonaws.com/mine:1"')
    monkeypatch.setattr("sys.stdin", io.StringIO())
    tfsm("submit", status=1, saying="Nothing was started")
    project.env = {name: value for name, value in project.env.items() if name not in KEYS}
    [line] = project.tfsm("submit", "--yes").ends(2).output.splitlines()
    assert "no AWS credentials" in line and not account.buckets()


def test_the_opt_in_test_refuses_to_run_in_ci(monkeypatch):
    monkeypatch.setenv("CI", "true")
    with pytest.raises(SystemExit, match="never runs in CI"):
        on_aws.main()


def test_sigterm_reaches_the_script(project, submit, image, tmp_path):
    project.use_script((SCRIPTS / "saves.py").read_text())
    job = submit()
    container = job.start(tmp_path / "ml", image)
    container.wait_for("Training")
    (tmp_path / "ml/checkpoints/go").touch()
    subprocess.run(["docker", "kill", "--signal=TERM", job.container], check=True)
    container.ends(0, "Saved")
    assert (tmp_path / "ml/checkpoints/last").read_text() == "first half, second half"


def test_the_reason_is_the_real_error(project, submit, image, tmp_path):
    project.use_script("")
    job = submit("--", "--word", "abcdefgh")
    job["Environment"] = {"MY_API_KEY": "abcdefgh"}  # as an image may have one
    files = job.files

    def reason(status, **code):
        """The job is submitted once, and its code swapped."""
        swapped = {name.replace("_txt", ".txt"): text.encode() for name, text in code.items()}
        swapped["mnist_tf2.py"] = swapped.pop("script", b"")
        job.files = lambda channel: swapped if channel == "code" else files(channel)
        job.start(tmp_path / f"ml-{len(list(tmp_path.iterdir()))}", image).ends(status)
        return job.reason

    raised = reason(1, script="\nraise ValueError('no abcdefgh')")
    assert raised == "ValueError: no ******\nAt training/mnist_tf2.py:2."
    refused = reason(2, script="import argparse\nargparse.ArgumentParser().parse_args()")
    assert re.fullmatch(r"(?s)The script exited with status 2.*unrecognized.*word \*{6}", refused)
    assert "out of memory" in reason(137, script="import os\nos.kill(os.getpid(), 9)")
    missing = reason(1, requirements_txt="--no-index\nnever-released")
    assert re.match("requirements.txt failed to install.\nERROR.*never-released", missing)


def test_submit_stall_status_go_on_record_and_stop_on_a_line(docked, submit, tfsm, image, tmp_path):
    for name in ("running.py", "scenario.py"):
        shutil.copy(SCRIPTS / name, docked / "training")
    script, gates = docked / "training/running.py", tmp_path / "ml/checkpoints"
    docked.edit("tfsm.toml", "[hyperparameters]\n", '[hyperparameters]\nscenario = "gated"\n')
    docked.env["TFSM_TIMEOUT_STALL"] = "2"
    job = submit("--script", "training/running.py", "--image", "sagemaker")
    container = job.start(tmp_path / "ml", image, aws=docked.env)
    try:
        container.wait_for("Ended step 2")
        container.wait_for("It is in a callback")
        gate = f"training/running.py:{line_of(script, '# at: gate' + chr(10))}"
        assert f"Stalled at {gate} (callbacks)" in tfsm("status").out

        opened = docked.debug("--replay", job.name, breakpoints=[(script, "# at: gated_loss")])
        opened.wait_for("Asking it to record")
        live = job.output.replace("/output", "/live")
        wait_until(lambda: b'"answers": "record' in job.account.read(f"{live}/status-algo-2.json"))
        (gates / "go").touch()
        stop = opened.next_stop()
        weights = re.search(r"Ended step 2 (\w+)", container.output)[1]
        assert stop.evaluate("tfsm.step, digest(MODELS[0].weights)") == f"(3, '{weights}')"
        assert stop.evaluate("bool(np.array_equal(tfsm.batch[0], X[8:]))") == "True"
        stop.resume()
        opened.ends(0, "Step 3 has run here")
        (gates / "end").touch()
        container.ends(0, "Ended step 6")
    finally:
        subprocess.run(["docker", "rm", "--force", job.container], capture_output=True)
    job.finish(container, "Completed")
    shown = tfsm("status", job.name).out
    assert "has ended as Completed" in shown and "algo-2: step 6" in shown


def test_with_no_way_to_s3_the_status_is_in_the_log(project, account, tfsm, monkeypatch):
    monkeypatch.setattr("tfsm.targets.cloud.live.ANSWER_SECONDS", 0)
    job = account.add_job("isolated")
    job.log("\n".join(["tfsm: Status: step 1", "tfsm: Status: step 70", *"abcdefghij"]))
    shown = tfsm("status", job.name).out
    assert "[algo-1] tfsm: Status: step 70" in shown and shown.endswith("[algo-1] j\n")
    assert "step 1\n" not in shown and "no way to S3" in shown


def test_submit_fail_fetch_replay_and_fix(docked, account, tfsm, image, tmp_path):
    account.put("s3://rows/train/mnist.npz", (docked / "data/mnist.npz").read_bytes())
    docked.set(train='"s3://rows/train"')
    prelude = "open(os.environ['TFSM_CHECKPOINT_DIR'] + '/one', 'w').close()\nimages[3210]"
    text = (EXAMPLES / "late_nan.py").read_text().replace("images[3210]", prelude)
    script = docked.use_script("import os\n" + text)
    line = line_of(script, "return (images - mean)")
    run = docked.tfsm("submit", "--yes", "--check", "--image", "sagemaker")
    job = account.latest()
    name = job.name
    tfsm("jobs", "fetch", name, status=1, saying="is still running")

    container = job.start(tmp_path / "ml", image).ends(1, f"tfsm debug --replay {name}\n")
    start = f"NaN reached the loss at step 402, at training/mnist_tf2.py:{line}."
    assert job.reason.startswith(start)
    job.finish(container, "Failed")
    run.ends(1, f"ended as Failed: {job.reason}")
    assert run.output.endswith(f"To open its record: tfsm debug --replay {name}\n")
    [finding] = json.loads((docked.outputs()[0] / "findings.json").read_bytes())
    assert (finding["rule"], finding["line"]) == ("nan", line)
    shutil.rmtree(docked.outputs()[0] / "data")  # as if the laptop had been closed

    opened = docked.click_debug("Replay last failure")
    stop = opened.next_stop()
    assert (stop.file, stop.line) == (script, line), opened.output
    assert stop.evaluate("tfsm.step, float(deviation[2, 0, 0])") == "(402, 0.0)"
    stop.resume()
    opened.ends(1, "The failure is still there")
    for text in ("100%|", "train (1 file, 8", "Taking data/ as the sample"):
        assert text in opened.output
    docked.edit(script, "/ deviation", "/ (deviation + 1e-6)")
    mended = docked.tfsm("train", "--replay", name, "--yes").ends(0, "Fetching s3://rows/train")
    assert "Changed since the record: training/mnist_tf2.py." in mended.output
    assert "The failure is gone" in mended.output.splitlines()[-1]
    assert not (docked / "checkpoints/one").exists()
