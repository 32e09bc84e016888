"""What a local run needs of AWS: S3 channels, credentials and private images."""

import os
import time

import pytest

from stand_ins.aws import REGION
from stand_ins.file_server import counting
from stand_ins.project import free_port
from tfsm.common import aws
from tfsm.docker import client
from tfsm.project import settings, training_image

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("aws")]


def test_an_s3_channel_is_fetched_once(project, account):
    for key in ("train/a/b.csv", "train2/c.csv"):
        account.put(f"s3://rows/{key}")
    project.set(train='"s3://rows/train"', target='"process"')
    project.use_script("import os\nprint(os.listdir(os.environ['SM_CHANNEL_TRAIN']))")
    project.tfsm("train").ends(0, "Fetching s3://rows/train")
    del project.env["AWS_SECRET_ACCESS_KEY"], project.env["AWS_ACCESS_KEY_ID"]
    project.tfsm("train").ends(0, "['a']")


def test_the_copy_of_an_s3_channel_follows_its_objects(project, account, monkeypatch, capsys):
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)

    def fetch():
        folder = aws.download_once("s3://rows/train", REGION, project.folder)
        found = {p.name: p.is_file() and p.read_bytes() for p in folder.rglob("*")}
        return found, capsys.readouterr().err

    for key in ("same", "changed", "harmed", "class/gone"):
        account.put(f"s3://rows/train/{key}", b"old")
    fetch()
    assert not fetch()[1]
    copy = aws.copy_of("s3://rows/train", project.folder)
    (copy / "harmed").write_bytes(b"here")
    account.put("s3://rows/train/changed", b"new")
    account.put("s3://rows/train/added", b"new")
    account.s3.delete_object(Bucket="rows", Key="train/class/gone")
    wanted = {"same": b"old", "harmed": b"old", "changed": b"new", "added": b"new"}
    assert fetch() == (
        wanted,
        "tfsm: Updating the copy of s3://rows/train: 3 to fetch, 1 to remove.\n",
    )

    earlier = time.time() - 3.5 * 86400
    os.utime(copy.with_name(f".{copy.name}.json"), (earlier, earlier))
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    found, said = fetch()
    assert found == wanted and "Using the copy, which is 3 days old" in said


def test_credentials_enter_only_when_asked_and_are_never_written(docked, account):
    docked.use_script(
        "import os\nkey = os.environ.get('AWS_SECRET_ACCESS_KEY', '')\nprint(len(key), key)\n"
        "print('Without a role:', os.environ.get('AWS_EC2_METADATA_DISABLED'))\n"
        "os.system(f'grep -rl the-secret-ke[y] /opt/ml/input/config /opt/ml/input/*.env')"
    )
    with counting() as (address, requests):
        docked.env |= {"AWS_ENDPOINT_URL": address, "AWS_REGION": REGION}
        docked.tfsm("train").ends(0, "\n0 \nWithout a role: true\n")
        docked.set(aws_credentials="true")
        run = docked.tfsm("train", "--verbose").ends(
            0, "\n14 ******\nWithout a role: None\ntfsm: Done"
        )
    assert not requests  # no call to AWS, and no telemetry
    written = b"".join(file.read_bytes() for file in docked.folder.glob("output/*/*.*"))
    assert b"the-secret-key" not in run.raw + written


@pytest.mark.parametrize("is_built", [False, True])
def test_a_private_ecr_image_logs_in_and_pulls_again(account, project, monkeypatch, is_built):
    """Docker itself is a stand-in here, as it would call the registry."""
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    registry = f"123456789012.dkr.ecr.{REGION}.amazonaws.com"
    passwords = {}

    def capture(*command, stdin=""):
        if command[1] == "login":
            passwords[command[-1]] = stdin
        return bool(passwords), '[{"Id": "1", "Architecture": "amd64"}]'

    monkeypatch.setattr(client, "capture", capture)
    monkeypatch.setattr(
        client, "with_progress", lambda *_, **__: (bool(passwords), "no basic auth")
    )
    text = f"ARG REGION={REGION}\nFROM {registry.replace(REGION, '${REGION}')}/mine:1"
    image = str(project.write("Dockerfile", text)) if is_built else f"{registry}/mine:1"
    loaded = settings.load(project.folder, {"image": image})
    assert training_image.prepare(loaded, "amd64", project.folder).id == "1"
    assert passwords == {registry: "123456789012-auth-token"}
