"""What `tfsm submit` asks of AWS, and what it refuses first."""

import io
import json
import math
import os
import re
import shutil
import sys

import pytest

from stand_ins.aws import DEFAULT_BUCKET, REGION, ROLE
from stand_ins.environments import REPOSITORY
from stand_ins.launch import Launch
from tfsm.project import runs
from tfsm.targets.cloud import disk, fields, uploads

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("aws")]
KEY = "arn:aws:kms:eu-west-1:123456789012:key/1234"


def test_two_submits_in_one_second_share_only_their_data(project, account, submit, monkeypatch):
    monkeypatch.setattr(runs, "stamp", lambda _: "20260101-120000")
    first, second = submit("--", "--rate", "1"), submit("--", "--rate", "2")
    assert re.fullmatch("mnist-debug-20260101-120000-[0-9a-f]{6}", first.name)
    for job, rate in ((first, "1"), (second, "2")):
        assert json.loads(job.files("tfsm")["job.json"])["hyperparameters"]["rate"] == rate
        assert job["CheckpointConfig"]["S3Uri"].endswith(f"/{job.name}/checkpoints")
    assert first.channels["train"] == second.channels["train"]
    assert re.search(r"Uploading train \(\d files, 8\d\dkB\)", first.said)
    assert "train is already in S3" in second.said
    assert sum("mnist.npz" in key for _, key, _ in account.writes) == 1


def test_resume_copies_the_checkpoints(account, submit, tfsm):
    first = submit()
    tfsm("submit", "--yes", "--resume", first.name, status=2, saying="has no checkpoints")
    tfsm("submit", "--yes", "--resume", "never", status=2, saying="no such job")
    folder = first["CheckpointConfig"]["S3Uri"]
    account.put(f"{folder}/3/weights", b"w")
    account.put(f"{folder}-old/weights")
    first.end("Stopped")
    own = submit("--resume", first.name)["CheckpointConfig"]["S3Uri"]
    assert own != folder and account.under(own) == {"3/weights": b"w"}


def test_a_first_release_project_still_reaches_its_shared_checkpoints(project, account, submit):
    shared = f"s3://{DEFAULT_BUCKET}/mnist-debug/checkpoints"
    project.set(cloud_checkpoints='"shared"')
    project.edit("tfsm.toml", 'job_prefix = "mnist-debug"', "")
    earlier = submit()
    assert earlier["CheckpointConfig"]["S3Uri"] == shared
    account.put(f"{shared}/weights", b"w")
    project.edit("tfsm.toml", 'cloud_checkpoints = "shared"', "")
    job = submit()
    assert job.name in job["CheckpointConfig"]["S3Uri"] and f"--resume {shared} " in job.said
    for origin in (shared, earlier.name):
        own = submit("--resume", origin)["CheckpointConfig"]["S3Uri"]
        assert own != shared and account.under(own) == {"weights": b"w"}


def test_only_the_jobs_files_are_listed_counted_and_uploaded(project, submit, tfsm, monkeypatch):
    names = ["output/__init__.py", "vocab/a.txt", "notes.log", "kaggle.json", "data/rows.csv"]
    for name in [*names, "wheels/a.whl", "../../shared/a.py", "../../shared/key.pem"]:
        project.write(f"training/{name}", "x")
    project.write("training/.gitignore", "*.log\nvocab/\n*.whl")
    project.write("training/requirements.txt", "-f wheels\na")
    project.set(include='["training/vocab"]', train='"training/data"', libraries='["../shared"]')
    wanted = [".gitignore", "mnist_tf2.py", "output/__init__.py", "requirements.txt"]
    wanted += ["vocab/a.txt", "wheels/a.whl"]
    listed = re.findall(r"(?m)^  (.*)", tfsm("submit", "--dry-run").said)
    assert listed == ["../shared/a.py", *(f"training/{name}" for name in wanted)]
    monkeypatch.setattr("sys.stdin", io.StringIO())
    assert re.search(r"\(7 files, [\d.]+kB\).*\[y/N\]", tfsm("submit", status=1).said)
    job = submit()
    assert list(job.files("code")) == wanted and list(job.files("train")) == ["rows.csv"]
    assert b"kaggle" not in job.files("tfsm")["job.json"]


def test_a_secret_in_the_open_is_refused(project, account, tfsm):
    def refused(*words, saying):
        assert "CANARY" not in tfsm("submit", "--yes", "--", *words, status=2, saying=saying).said

    refused("--hf_token", "CANARY", saying="the hyperparameter hf_token")
    refused("fit", "db.password=CANARY", saying="the argument db.password")
    refused("fit", "https://me:CANARY@a.test", saying="word 2 of the arguments")
    for name, origin in [("requirements.txt", ""), ("pins.txt", "-c pins.txt")]:
        project.write("training/requirements.txt", origin)
        project.write(f"training/{name}", "--index-url https://me:CANARY@a.test/simple")
        refused(saying=f"{name} has a password in an address of a.test")
    project.add_settings('[sagemaker]\nEnvironment.WANDB_API_KEY = "CANARY"')
    refused(saying="the variable WANDB_API_KEY")
    assert not account.buckets() and not account.requests


def test_a_job_reads_its_secrets_itself(project, account, submit, tfsm, monkeypatch, tmp_path):
    account.secrets.create_secret(Name="team/db", SecretString='{"url": "CANARY-1"}')
    arn = account.secrets.create_secret(Name="hf", SecretString="CANARY-2")["ARN"]
    project.edit("tfsm.toml", "[secrets]", f'[secrets]\nDB = "team/db#url"\nHF_TOKEN = "{arn}"')
    project.write("training/requirements.txt", "-i https://me:${HF_TOKEN}@a.test/simple")
    project.env["HF_TOKEN"] = "CANARY-3"
    account.denied_to_role = {"secretsmanager:GetSecretValue"}
    job = submit()
    assert "seems to lack secretsmanager:GetSecretValue" in job.said
    assert "CANARY" not in str([job, account.under(f"s3://{DEFAULT_BUCKET}/")])
    tfsm("submit", "--yes", "--", "--x", "CANARY-3", status=2, saying="the hyperparameter x")

    # The job's first process, here and not in a container, which could not reach the account.
    folder = tmp_path / "job"
    (folder / "hook").mkdir(parents=True)
    (folder / "hook/__main__.py").write_text(
        "import os\nprint(os.environ['DB'], os.environ['HF_TOKEN'][::-1])\nexit(os.environ['DB'])"
    )
    (folder / "secrets.json").write_bytes(job.files("tfsm")["secrets.json"])
    described = json.loads(job.files("tfsm")["job.json"])
    described |= dict.fromkeys(["source", "input_dir", "output_dir"], str(folder))
    (folder / "config").mkdir()
    (folder / "config/resourceconfig.json").write_text('{"current_host": "a", "hosts": ["a"]}')
    (folder / "job.json").write_text(json.dumps(described))
    code = "from tfsm.hook.boot import managed as m; m.TOOL = '.'; exit(m.run('job.json'))"

    def run():
        variables = os.environ | project.env | {"PYTHONPATH": str(project.folder)}
        launch = Launch([sys.executable, "-c", code], cwd=folder, env=variables).ends(1)
        reason = (folder / "failure").read_text()
        (folder / "failure").unlink()
        assert "CANARY" not in launch.output + reason
        return reason

    assert "****** 2-YRANAC" in run()
    account.secrets.delete_secret(SecretId="team/db", ForceDeleteWithoutRecovery=True)
    assert run().startswith("Cannot read the secret team/db for DB")
    project.edit("tfsm.toml", "team/db", "team/bd")
    tfsm("submit", "--dry-run", saying="no secret by the name in secrets.DB")
    project.add_settings("[sagemaker]\nEnableNetworkIsolation = true")
    tfsm("submit", "--yes", status=2, saying="cannot reach Secrets Manager")


def test_channels_must_fit_the_volume(project, account, tfsm, monkeypatch):
    monkeypatch.setattr(disk, "GB", 10_000)  # the sample's data then takes over 80
    account.put("s3://rows/more/a", b"x" * 2_000_000)
    tfsm("submit", "--yes", status=2, saying="volume has 30 GB. Put ResourceConfig.VolumeSizeInGB")
    tfsm("submit", "--dry-run", "--instance-type", "ml.g5.xlarge")
    project.set(train='"data"\nmore = "s3://rows/more"')
    tfsm("submit", "--yes", "--instance-type", "ml.g5.xlarge", status=2, saying="is fixed")
    project.add_settings("[sagemaker]\nResourceConfig.VolumeSizeInGB = 200\n")
    tfsm("submit", "--yes", "--instances", "2", status=2, saying='fast_file = ["more"]')
    project.add_settings("""[[sagemaker.InputDataConfig]]
ChannelName = "more"
DataSource.S3DataSource.S3DataDistributionType = "ShardedByS3Key"
""")
    tfsm("submit", "--dry-run", "--instances", "2")
    project.set(fast_file='["more"]')
    tfsm("submit", "--dry-run")
    assert account.buckets() == ["rows"]


def test_the_sizes_of_own_disks_are_those_of_ec2():
    from moto.ec2.models.instance_types import INSTANCE_TYPES

    kinds = fields.model().members["ResourceConfig"].members["InstanceType"].enum
    for kind in (kind for kind in kinds if kind[3:] in INSTANCE_TYPES):
        size = INSTANCE_TYPES[kind[3:]].get("InstanceStorageInfo", {}).get("TotalSizeInGB", 0)
        assert disk.own_disk(kind) in ((size, math.inf) if size else (0,)), kind


def test_several_hosts_are_refused_for_horovod(project, account, tfsm):
    project.use_script("import horovod.tensorflow as hvd")
    tfsm("submit", "--yes", "--instances", "2", status=2, saying="needs Horovod (mnist_tf2.py:1)")
    tfsm("submit", "--dry-run")
    assert not account.buckets()


def test_uploads_follow_links_and_leave_out_secrets(project, submit, tmp_path):
    for folder in ("data", "training"):
        for name in (".env", ".env.local", ".envrc", ".git/config", "deep/.env", "deep/é b.txt"):
            project.write(f"{folder}/{name}", "x")
        (project / folder / "linked").symlink_to(project.write("../away/far.txt", "far").parent)
        (project / folder / "deep/circle").symlink_to("..")
        (project / folder / "dangling").symlink_to("gone")
    job = submit()
    assert job.files("train").keys() >= {"mnist.npz", "deep/é b.txt", "linked/far.txt"}
    assert job.files("code")["linked/far.txt"] == b"far"
    assert not re.search(r"\.env|\.git|circle", str([*job.files("train"), *job.files("code")]))
    assert "circle is not uploaded" in job.said and "dangling is not uploaded" in job.said


def test_changed_data_gets_a_new_folder_and_only_the_change_is_sent(project, account, submit):
    labels = project.write("data/labels", "old")
    first, times = submit(), labels.stat()
    labels.write_text("new")
    os.utime(labels, ns=(times.st_atime_ns, times.st_mtime_ns))
    account.writes.clear()
    second = submit()
    assert (
        first.files("train") | {"labels": b"new"} == second.files("train") != first.files("train")
    )
    sent = {key.rpartition("/")[2]: kind for kind, key, _ in account.writes}
    assert (sent["labels"], sent["mnist.npz"]) == ("put", "copy")
    assert "Uploading train (1 file, 3.00B). The rest is already in S3." in second.said
    account.s3.delete_object(Bucket=DEFAULT_BUCKET, Key=second.key_of("train", "mnist.npz"))
    assert submit().files("train") == first.files("train") | {"labels": b"new"}  # no copy to make

    clone = shutil.copytree(project.folder, project / "../clone", ignore=lambda *_: [".tfsm"])
    assert "train is already in S3" in submit(folder=clone).said


def test_a_file_that_changes_meanwhile_is_not_kept(project, account, tfsm, monkeypatch):
    labels, send = project.write("data/labels", "old"), uploads.Uploader.send

    def change_and_send(*arguments):
        labels.write_text("new")
        send(*arguments)

    monkeypatch.setattr(uploads.Uploader, "send", change_and_send)
    tfsm("submit", "--yes", status=1, saying="labels changed during the upload")
    assert b"new" not in account.under(f"s3://{DEFAULT_BUCKET}/").values() and not account.requests


def test_an_s3_channel_has_no_neighbours(project, account, submit):
    for key in ("train/a/b", "train_labels/c", "one.csv", "one.csv.bak", "two.csv"):
        account.put(f"s3://rows/{key}")
    rows = '"s3://rows/train"\none = "s3://rows/one.csv"\n"a.b-c" = "s3://rows/two.csv"'
    project.set(train=rows, fast_file='["train"]')
    job = submit()
    found = {name: list(job.files(name)) for name in ("train", "one", "a.b-c")}
    assert found == {"train": ["a/b"], "one": ["one.csv"], "a.b-c": ["two.csv"]}
    assert [job.channels[name]["InputMode"] for name in ("train", "code")] == ["FastFile", "File"]
    project.set(train='"s3://rows/tra"')
    assert "s3://rows/tra holds no files" in submit().said


def test_the_manuals_table_passes(project, account, submit):
    page = (REPOSITORY / "docs/cloud-accounts.md").read_text(encoding="utf-8")
    project.add_settings(re.search(r"(?s)```toml\n(\[sagemaker\].*?)```", page)[1])
    account.put("s3://team/.keep")
    project.set(bucket='"team/ml/ours/"')
    job = submit()
    assert job["VpcConfig"]["Subnets"] and job["EnableManagedSpotTraining"] is True
    assert job["ResourceConfig"].items() >= {"VolumeSizeInGB": 200, "InstanceCount": 1}.items()
    assert job["StoppingCondition"] == {
        "MaxRuntimeInSeconds": 86400,
        "MaxWaitTimeInSeconds": 172800,
    }
    assert job["AlgorithmSpecification"].keys() >= {"MetricDefinitions", "TrainingImage"}
    assert job["OutputDataConfig"]["S3OutputPath"] == "s3://team/ml/ours/mnist-debug"
    for _, key, headers in account.writes[1:]:
        assert key.startswith("/team/ml/ours/")
        used = headers["X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id"]
        assert used == job["OutputDataConfig"]["KmsKeyId"]


def test_a_flag_beats_the_table_which_beats_the_settings(project, account, submit):
    disk = "{FileSystemId = 'fs-01234567', FileSystemAccessMode = 'ro', FileSystemType = 'EFS'"
    project.add_settings(f"""
[sagemaker]
ResourceConfig = {{InstanceType = "ml.g5.xlarge", InstanceCount = 3}}
EnableManagedSpotTraining = true
StoppingCondition.MaxWaitTimeInSeconds = 7200
HyperParameters.extra = "1"
[[sagemaker.InputDataConfig]]
ChannelName = "train"
DataSource.FileSystemDataSource = {disk}, DirectoryPath = '/'}}
""")
    job = submit("--instances", "2")
    assert "2 x ml.g5.xlarge in eu-west-1, for 2 hours" in job.said and "-gpu-" in job.said
    assert list(job.channels["train"]["DataSource"]) == ["FileSystemDataSource"]
    assert not any("mnist.npz" in key for _, key, _ in account.writes)
    for_the_hook = json.loads(job.files("tfsm")["job.json"])
    assert for_the_hook["hyperparameters"]["extra"] == "1" and "train" in for_the_hook["channels"]


def test_the_sdks_configuration_holds(project, account, submit, tfsm, tmp_path):
    (tmp_path / "admin.yaml").write_text(f"""
SchemaVersion: '1.0'
SageMaker:
  PythonSDK: {{Modules: {{Session: {{DefaultS3Bucket: team, DefaultS3ObjectKeyPrefix: ml}}}}}}
  TrainingJob:
    RoleArn: {ROLE}
    VpcConfig: {{Subnets: [subnet-1], SecurityGroupIds: [sg-1]}}
    OutputDataConfig: {{KmsKeyId: '{KEY}'}}
    Tags: [{{Key: cost, Value: ml}}, {{Key: team, Value: none}}]
""")
    (tmp_path / "user.yaml").write_text("""
SchemaVersion: '1.0'
SageMaker:
  TrainingJob: {Environment: {PROXY: there}}
  PythonSDK:
    Modules:
      ModelTrainer:
        compute: {volume_size_in_gb: 99}
        networking: {enable_network_isolation: true}
""")
    account.put("s3://team/.keep")
    project.set(role='""')
    project.edit("tfsm.toml", "[tags]", '[tags]\nteam = "vision"')
    job = submit()
    assert job["VpcConfig"] == {"Subnets": ["subnet-1"], "SecurityGroupIds": ["sg-1"]}
    assert job["OutputDataConfig"] == {"KmsKeyId": KEY, "S3OutputPath": "s3://team/ml/mnist-debug"}
    assert {tag["Key"]: tag["Value"] for tag in job["Tags"]} == {"cost": "ml", "team": "vision"}
    assert (job["RoleArn"], job["Environment"]) == (ROLE, {"PROXY": "there"})
    assert job["ResourceConfig"]["VolumeSizeInGB"] == 99 and job["EnableNetworkIsolation"]
    (tmp_path / "user.yaml").write_text("SchemaVersion: '1.0'\nSageMaker: {TrainingJob: {Vpc: 1}}")
    tfsm("submit", "--yes", status=2, saying="config.yaml cannot be used: SageMaker.TrainingJob")


def test_the_role_needs_only_what_the_job_uses(project, account, submit, tfsm):
    account.denied_to_role = {"ec2:CreateNetworkInterface"}
    assert "seems to lack" not in submit().said
    project.add_settings('[sagemaker.VpcConfig]\nSubnets = ["s-1"]\nSecurityGroupIds = ["g-1"]')
    assert f"{ROLE} seems to lack ec2:CreateNetworkInterface. " in submit().said
    account.refusals["simulate_principal_policy"] = "AccessDenied"
    assert "seems to lack" not in submit().said

    project.set(role='"Trainer"')
    tfsm("submit", "--yes", status=2, saying="There is no IAM role Trainer")
    account.iam.create_role(RoleName="Trainer", Path="/ml/", AssumeRolePolicyDocument="{}")
    assert submit()["RoleArn"] == ROLE.replace("role/", "role/ml/")
    account.refusals["create_training_job"] = "AccessDeniedException"
    said = tfsm("submit", "--yes", status=1, saying="ask your administrator").said
    assert "may be running" not in said


def rows(count, value='"1"'):
    return "".join(f"\nk{number} = {value}" for number in range(count))


def test_what_aws_would_refuse_is_refused_before_any_upload(project, account, tfsm):
    original = (project / "tfsm.toml").read_text()
    (project / "empty").mkdir()
    for old, new, message in [
        ("ml.m5.xlarge", "ml.m5.xlarg", "Did you mean ml.m5.xlarge?"),
        ('bucket = ""', 'bucket = "My_Bucket"', "no name of a bucket"),
        ('bucket = ""', 'bucket = "misspelt"', "There is no bucket misspelt"),
        ("epochs = 5", rows(100), "HyperParameters has 101 entries, and AWS allows 100"),
        ("epochs = 5", f"a = '{'x' * 2501}'", "HyperParameters.a has 2,501 characters"),
        ("[environment]", f"[environment]{rows(101)}", "Environment has 101"),
        ("[environment]", f"[environment]\nA = '{'x' * 513}'", "512 at most. See [environment]"),
        ("[tags]", f"[tags]{rows(51)}", "Tags has 51"),
        ("[tags]", "[tags]\na = 'b,c'", "Tags[0].Value must have the form"),
        ('train = "data"', rows(18, '"data"'), "has 21 entries, and AWS allows 20"),
        ('train = "data"', 'train = "empty"', "has no files"),
        ("fast_file = []", 'fast_file = ["trian"]', "no channel 'trian'"),
        ("[tags]", "[sagemaker]\nvpc_config = {}", "Did you mean VpcConfig?"),
        ("[tags]", "[sagemaker]\nVpcConfig.Subnets = ['a']", "needs SecurityGroupIds"),
        ("[tags]", "[sagemaker]\nResourceConfig = 1", "ResourceConfig must be a table"),
        ("[tags]", "[sagemaker]\nResourceConfig.VolumeSizeInGB = true", "a whole number"),
        ("[tags]", "[sagemaker]\nRetryStrategy.MaximumRetryAttempts = 31", "allows 30 at most"),
        (f'"{ROLE}"', '""', "no IAM role"),
        (f'"{ROLE}"', '"arn:aws:iam::1:user/me"', "See role"),
        (f'"{REGION}"', '""', "no AWS region"),
        ('image = "sagemaker"', 'image = "slim"', "docker push ACCOUNT.dkr.ecr"),
    ]:
        project.write("tfsm.toml", original.replace(old, new))
        said = tfsm("submit", "--yes", status=2, saying=message).said
        assert len(said.splitlines()) == 1 or "docker push" in message
    assert not account.buckets() and not project.outputs()


def test_a_dry_run_prints_the_request_without_secrets(project, account, tfsm, submit):
    project.edit("tfsm.toml", "[environment]", '[environment]\nMY_PLACE = "nowhere"')
    project.set(region='"ap-east-2"')
    run = tfsm("submit", "--dry-run", "--", "--eos_token", "</s>", "--note", "a\nb")
    shown = json.loads(run.out)
    assert shown["AlgorithmSpecification"]["TrainingImage"].startswith("975050140332.dkr.ecr.ap-")
    assert shown["Environment"] == {"MY_PLACE": "******"} and "nowhere" not in run.out + run.said
    assert shown["HyperParameters"]["note"] == "a b"
    assert not account.buckets() and not account.requests
    assert submit().keys() == shown.keys()
