"""`tfsm submit`, S3 channels and credentials: the real SDK against moto on loopback."""

import json
import re
import shutil
import signal
import subprocess
import tarfile
import time

import boto3
import pytest
from moto.server import ThreadedMotoServer

from stand_ins.file_server import counting
from stand_ins.hook_run import EXAMPLES, SCRIPTS
from stand_ins.launch import Launch, line_of, wait_until
from tfsm.engine import docker
from tfsm.project import settings, training_image
from tfsm.targets.cloud.watch import LOG_GROUP

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("aws")]
KEYS = {"AWS_ACCESS_KEY_ID": "the-key-id", "AWS_SECRET_ACCESS_KEY": "the-secret-key"}
REGION = "eu-west-1"


@pytest.fixture(scope="module")
def endpoint():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def client(project, endpoint):
    """Points the project at an empty account, and gives a maker of clients for it."""
    from moto.core.model_instances import reset_model_data
    from moto.moto_api._internal.models import moto_api_backend

    moto_api_backend.reset()
    reset_model_data()
    project.env |= KEYS | {"AWS_ENDPOINT_URL": endpoint, "SAGEMAKER_VALIDATE_ROLE": "false"}
    project.set(region=f'"{REGION}"', role='"arn:aws:iam::123456789012:role/Trainer"')
    session = boto3.Session(*KEYS.values(), region_name=REGION)
    # A call to any other address ends at this proxy, and fails the test.
    with counting() as (trap, strays):
        project.env |= dict.fromkeys(["http_proxy", "https_proxy"], trap)
        project.env["no_proxy"] = "127.0.0.1"
        yield lambda service: session.client(service, endpoint_url=endpoint)
    assert not strays


def the_job(client):
    [summary] = wait_until(lambda: client("sagemaker").list_training_jobs()["TrainingJobSummaries"])
    return client("sagemaker").describe_training_job(TrainingJobName=summary["TrainingJobName"])


def hold_jobs(monkeypatch):
    """Moto ends a job at once. This keeps it in the returned state."""
    from moto.sagemaker.models import FakeTrainingJob

    state = {"TrainingJobStatus": "InProgress", "SecondaryStatus": "Training"}
    describe = FakeTrainingJob.response_object.fget
    monkeypatch.setattr(
        FakeTrainingJob, "response_object", property(lambda job: describe(job) | state)
    )
    return state


def play_sagemaker(client, job, folder, image, status=0):
    """Fetch the job's channels, and run its entry point on them in a real container."""
    channels = {}
    for channel in job["InputDataConfig"]:
        bucket, prefix = channel["DataSource"]["S3DataSource"]["S3Uri"][5:].split("/", 1)
        channels[channel["ChannelName"]] = {"TrainingInputMode": "File"}
        for item in client("s3").list_objects_v2(Bucket=bucket, Prefix=prefix)["Contents"]:
            file = (
                folder
                / "input/data"
                / channel["ChannelName"]
                / item["Key"][len(prefix) :].lstrip("/")
            )
            file.parent.mkdir(parents=True, exist_ok=True)
            client("s3").download_file(bucket, item["Key"], str(file))
    hosts = {
        "current_host": "algo-2",
        "hosts": ["algo-1", "algo-2"],
        "network_interface_name": "eth0",
    }
    files = {"inputdataconfig": channels, "hyperparameters": job["HyperParameters"]}
    files["resourceconfig"] = hosts | {"current_instance_type": "ml.g5.xlarge"}
    (folder / "input/config").mkdir()
    for name, content in files.items():
        (folder / f"input/config/{name}.json").write_text(json.dumps(content))
    algorithm = job["AlgorithmSpecification"]
    command = ["docker", "run", "--rm", "--network=none", f"--volume={folder}:/opt/ml"]
    command += [f"--env=TRAINING_JOB_NAME={job['TrainingJobName']}", image]
    return (
        Launch([*command, *algorithm["ContainerEntrypoint"], *algorithm["ContainerArguments"]])
        .ends(status)
        .output
    )


def test_submit_uploads_streams_and_fetches(project, client, image, tmp_path, monkeypatch):
    state = hold_jobs(monkeypatch)
    project.use_script("import shared, tfsm.hook.console\n" + (SCRIPTS / "report.py").read_text())
    project.write("../shared/__init__.py", "")
    project.write("training/.env", "SECRET=1")
    project.set(libraries='["../shared"]')
    project.edit("tfsm.toml", "[tags]", '[tags]\nteam = "vision"')
    typed = ["--rate", "1.10", "--note", "it's $HOME é"]
    options = ["--instances", "2", "--instance-type", "ml.g5.xlarge", "--", *typed]
    run = project.tfsm("submit", *options, stdin=subprocess.PIPE)
    run.wait_for("Start it? [y/N]")
    assert "2 x ml.g5.xlarge" in run.output and not client("s3").list_buckets()["Buckets"]
    run.process.stdin.write(b"y\n")
    run.process.stdin.close()
    run.wait_for("Started the job")

    job = the_job(client)
    tag = "2.21.0-gpu-py312-cu129-amzn2023-sagemaker"
    uri = f"763104351884.dkr.ecr.{REGION}.amazonaws.com/tensorflow-training:{tag}"
    assert job["AlgorithmSpecification"]["TrainingImage"] == uri
    assert job["ResourceConfig"]["InstanceCount"] == 2
    tags = client("sagemaker").list_tags(ResourceArn=job["TrainingJobArn"])["Tags"]
    assert {"Key": "team", "Value": "vision"} in tags
    printed = play_sagemaker(client, job, tmp_path / "ml", image)
    found = json.loads(re.search("Report: (.*)", printed)[1])
    assert found["arguments"][-4:] == typed
    assert json.loads(found["variables"]["TF_CONFIG"])["task"]["index"] == 1
    assert (tmp_path / "ml/input/data/train/mnist.npz").exists()
    assert not list((tmp_path / "ml").rglob(".env"))

    stream = {"logGroupName": LOG_GROUP, "logStreamName": f"{job['TrainingJobName']}/algo-2-1700"}
    client("logs").create_log_group(logGroupName=LOG_GROUP)
    client("logs").create_log_stream(**stream)
    event = {"timestamp": int(time.time() * 1000), "message": "Epoch 1"}
    client("logs").put_log_events(**stream, logEvents=[event])
    run.wait_for("[algo-2] Epoch 1")
    with tarfile.open(tmp_path / "model.tar.gz", "w:gz") as archive:
        archive.add(project / "tfsm.toml", "1/saved_model.pb")
        for name, target in {"latest": "1", "best": "/opt/ml/checkpoints/3"}.items():
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, target
            archive.addfile(link)
    address = job["ModelArtifacts"]["S3ModelArtifacts"]
    client("s3").upload_file(str(tmp_path / "model.tar.gz"), *address[5:].split("/", 1))
    state.clear()
    assert run.ends(0).output.count("Epoch 1") == 1
    assert (project.outputs()[0] / "model/latest/saved_model.pb").exists()
    assert "leads outside the model or is no file: best. The whole model is in" in run.output
    assert (project.outputs()[0] / "model.tar.gz").exists()


def test_ctrl_c_says_how_to_stop_the_job(project, client, monkeypatch):
    hold_jobs(monkeypatch)
    run = project.tfsm("submit", "--yes")
    run.wait_for("tfsm: Training.")
    run.process.send_signal(signal.SIGINT)
    name = the_job(client)["TrainingJobName"]
    run.ends(130, f"stop-training-job --region {REGION} --training-job-name {name}")


def test_submit_fail_fetch_replay_and_fix(docked, client, image, tmp_path, monkeypatch):
    state, s3 = hold_jobs(monkeypatch), client("s3")
    s3.create_bucket(Bucket="rows", CreateBucketConfiguration={"LocationConstraint": REGION})
    s3.upload_file(str(docked / "data/mnist.npz"), "rows", "train/mnist.npz")
    docked.set(train='"s3://rows/train"')
    prelude = "open(os.environ['TFSM_CHECKPOINT_DIR'] + '/one', 'w').close()\nimages[3210]"
    text = (EXAMPLES / "late_nan.py").read_text().replace("images[3210]", prelude)
    script = docked.use_script(
        "import os\nos.makedirs('/opt/ml/checkpoints', exist_ok=True)\n" + text
    )
    line = line_of(script, "return (images - mean)")
    run = docked.tfsm("submit", "--yes", "--check", "--image", "sagemaker")
    job = the_job(client)
    name = job["TrainingJobName"]
    docked.tfsm("debug", "--replay", name).ends(1, "is still running")

    printed = play_sagemaker(client, job, tmp_path / "ml", image, status=1)
    reason = (tmp_path / "ml/output/failure").read_text()
    assert reason.startswith(f"NaN reached the loss at step 402, at training/mnist_tf2.py:{line}.")
    assert f"tfsm debug --replay {name}\n" in printed
    with tarfile.open(tmp_path / "output.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "ml/output/data", ".")
    address = job["ModelArtifacts"]["S3ModelArtifacts"].replace("model.tar", "output.tar")
    s3.upload_file(str(tmp_path / "output.tar.gz"), *address[5:].split("/", 1))
    state.update(TrainingJobStatus="Failed", FailureReason=reason)
    run.ends(1, f"ended as Failed: {reason}")
    [finding] = json.loads((docked.outputs()[0] / "findings.json").read_bytes())
    assert (finding["rule"], finding["line"]) == ("nan", line)
    shutil.rmtree(docked / ".tfsm/s3")  # as if the laptop had been closed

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


def test_nothing_is_spent_without_a_yes(project, client):
    project.set(image=f'"123456789012.dkr.ecr.{REGION}.amazonaws.com/mine:1"')
    project.tfsm("submit", "--dry-run").ends(0, "1 x ml.m5.xlarge")
    project.tfsm("submit").ends(1, "Nothing was started")
    project.tfsm("submit", "--yes", "--image", "slim").ends(2, "docker push ACCOUNT.dkr.ecr")
    assert not client("s3").list_buckets()["Buckets"]


@pytest.mark.parametrize("missing", ["credentials", "region", "role"])
def test_what_is_missing_gets_one_line(project, client, missing):
    if missing == "credentials":
        project.env = {name: value for name, value in project.env.items() if name not in KEYS}
    else:
        project.set(**{missing: '""'})
    [line] = project.tfsm("submit", "--yes").ends(2).output.splitlines()
    assert re.search(f"no (AWS|IAM) {missing}", line)


def test_an_s3_channel_is_fetched_once(project, client):
    client("s3").create_bucket(
        Bucket="rows", CreateBucketConfiguration={"LocationConstraint": REGION}
    )
    for key in ("train/a/b.csv", "train2/c.csv"):
        client("s3").put_object(Bucket="rows", Key=key, Body=b"1")
    project.set(train='"s3://rows/train"', target='"process"')
    project.use_script("import os\nprint(os.listdir(os.environ['SM_CHANNEL_TRAIN']))")
    project.tfsm("train").ends(0, "Fetching s3://rows/train")
    del project.env["AWS_SECRET_ACCESS_KEY"], project.env["AWS_ACCESS_KEY_ID"]
    project.tfsm("train").ends(0, "['a']")


def test_credentials_enter_only_when_asked_and_are_never_written(docked, client):
    docked.use_script(
        "import os\nkey = os.environ.get('AWS_SECRET_ACCESS_KEY', '')\nprint(len(key), key)\n"
        "os.system(f'grep -rl the-secret-ke[y] /opt/ml/input/config /opt/ml/input/*.env')"
    )
    with counting() as (address, requests):
        docked.env |= {"AWS_ENDPOINT_URL": address, "AWS_REGION": REGION}
        docked.tfsm("train").ends(0, "\n0 \n")
        docked.set(aws_credentials="true")
        run = docked.tfsm("train", "--verbose").ends(0, "\n14 ******\ntfsm: Done")
    assert not requests  # no call to AWS, and no telemetry
    written = b"".join(file.read_bytes() for file in docked.folder.glob("output/*/*.*"))
    assert b"the-secret-key" not in run.raw + written


@pytest.mark.parametrize("is_built", [False, True])
def test_a_private_ecr_image_logs_in_and_pulls_again(client, project, monkeypatch, is_built):
    """Docker itself is a stand-in here, as it would call the registry."""
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    registry = f"123456789012.dkr.ecr.{REGION}.amazonaws.com"
    passwords = {}

    def capture(*command, stdin=""):
        if command[1] == "login":
            passwords[command[-1]] = stdin
        return bool(passwords), '[{"Id": "1", "Architecture": "amd64"}]'

    monkeypatch.setattr(docker, "capture", capture)
    monkeypatch.setattr(
        docker, "with_progress", lambda *_, **__: (bool(passwords), "no basic auth")
    )
    text = f"ARG REGION={REGION}\nFROM {registry.replace(REGION, '${REGION}')}/mine:1"
    image = str(project.write("Dockerfile", text)) if is_built else f"{registry}/mine:1"
    loaded = settings.load(project.folder, {"image": image})
    assert training_image.prepare(loaded, "amd64", project.folder).id == "1"
    assert passwords == {registry: "123456789012-auth-token"}
