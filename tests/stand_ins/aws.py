"""An AWS account on moto. Where moto is kinder than AWS, this does what AWS documents."""

import io
import json
import tarfile
import time
import uuid

import boto3
from moto.core.exceptions import JsonRESTError
from moto.core.model_instances import reset_model_data
from moto.iam.responses import IamResponse
from moto.logs.responses import LogsResponse
from moto.moto_api._internal.models import moto_api_backend
from moto.s3.responses import S3Response
from moto.sagemaker.models import FakeTrainingJob
from moto.sagemaker.responses import SageMakerResponse

from stand_ins.launch import Launch, wait_until
from tfsm.common.aws import bucket_and_key
from tfsm.targets.cloud.watch import LOG_GROUP

KEYS = {"AWS_ACCESS_KEY_ID": "the-key-id", "AWS_SECRET_ACCESS_KEY": "the-secret-key"}
REGION = "eu-west-1"
ROLE = "arn:aws:iam::123456789012:role/Trainer"
DEFAULT_BUCKET = f"sagemaker-{REGION}-123456789012"
RUNNING = {"TrainingJobStatus": "InProgress", "SecondaryStatus": "Training"}


class Account:
    def __init__(self, endpoint, monkeypatch):
        moto_api_backend.reset()
        reset_model_data()
        session = boto3.Session(*KEYS.values(), region_name=REGION)
        self.s3, self.sagemaker, self.logs, self.iam, self.secrets = (
            session.client(name, endpoint_url=endpoint)
            for name in ("s3", "sagemaker", "logs", "iam", "secretsmanager")
        )
        self.requests = []  # of CreateTrainingJob, whole: moto keeps only a part
        self.states = {}  # of each job, which runs until a test ends it
        self.writes = []  # to S3: "put" or "copy", the key, and the headers
        self.denied_to_role = set()
        self.refusals = {}  # an action of SageMaker's or IAM's, and the code of its error
        self._patch(monkeypatch)

    def _patch(self, monkeypatch):
        def wrap(owner, name):
            def install(new):
                old = getattr(owner, name, None)

                def answer(handler, *arguments):
                    if code := self.refusals.get(name):
                        raise JsonRESTError(code, f"The stand-in refuses {name}")
                    return new(handler, lambda: old(handler, *arguments))

                monkeypatch.setattr(owner, name, answer, raising=False)
                return new

            return install

        @wrap(SageMakerResponse, "create_training_job")
        def _(handler, original):
            request = json.loads(handler.body)
            if request["TrainingJobName"] in self.states:
                raise JsonRESTError("ResourceInUse", "Training job names must be unique")
            self.states[request["TrainingJobName"]] = dict(RUNNING)
            answer = original()
            self.requests.append(request)
            return answer

        @wrap(SageMakerResponse, "stop_training_job")
        def _(handler, original):
            self.states[json.loads(handler.body)["TrainingJobName"]]["TrainingJobStatus"] = (
                "Stopping"
            )
            return "{}"

        wrap(SageMakerResponse, "describe_training_job")(lambda _, original: original())

        @wrap(SageMakerResponse, "list_training_jobs")
        def _(handler, original):
            """Pages of two, which are filtered only then."""
            asked = json.loads(handler.body)
            start, jobs = int(asked.get("NextToken", 0)), handler.sagemaker_backend.training_jobs
            page = [
                {"TrainingJobName": name, "CreationTime": jobs[name].creation_time.timestamp()}
                | {"TrainingJobStatus": self.states[name]["TrainingJobStatus"]}
                for name in list(jobs)[start : start + 2]
                if asked.get("NameContains", "") in name
            ]
            more = {"NextToken": str(start + 2)} if start + 2 < len(jobs) else {}
            return json.dumps({"TrainingJobSummaries": page} | more)

        @wrap(LogsResponse, "get_log_events")
        def _(handler, original):
            """One event to a page, and an empty page before each."""
            asked = json.loads(handler.body)
            group = handler.logs_backend.groups[asked["logGroupName"]]
            events, step = (
                group.streams[asked["logStreamName"]].events,
                int(asked.get("nextToken", 0)),
            )
            if not asked.get("startFromHead"):  # then backwards
                page = [each.to_response_dict() for each in events if step == 1]
                return json.dumps({"events": page, "nextBackwardToken": str(min(step + 1, 2))})
            is_more = step // 2 < len(events)
            page = [events[step // 2].to_response_dict()] if is_more and step % 2 else []
            return json.dumps({"events": page, "nextForwardToken": str(step + is_more)})

        @wrap(IamResponse, "simulate_principal_policy")
        def _(handler, original):
            actions = [v[0] for k, v in handler.querystring.items() if k.startswith("ActionNames.")]
            members = "".join(
                f"<member><EvalActionName>{action}</EvalActionName><EvalDecision>"
                f"{'implicitDeny' if action in self.denied_to_role else 'allowed'}"
                "</EvalDecision></member>"
                for action in actions
            )
            result = "SimulatePrincipalPolicyResult"
            return f"<R><{result}><EvaluationResults>{members}</EvaluationResults></{result}></R>"

        @wrap(S3Response, "put_object")
        @wrap(S3Response, "copy_object")
        def _(handler, original):
            kind = "copy" if "x-amz-copy-source" in handler.headers else "put"
            self.writes.append((kind, handler.path, dict(handler.headers)))
            return original()

        describe = FakeTrainingJob.response_object.fget
        with_state = property(lambda job: describe(job) | self.states[job.training_job_name])
        monkeypatch.setattr(FakeTrainingJob, "response_object", with_state)

    def buckets(self):
        return [bucket["Name"] for bucket in self.s3.list_buckets()["Buckets"]]

    def put(self, address, content=b"1"):
        bucket, key = bucket_and_key(address)
        if bucket not in self.buckets():
            where = {"LocationConstraint": REGION}
            self.s3.create_bucket(Bucket=bucket, CreateBucketConfiguration=where)
        self.s3.put_object(Bucket=bucket, Key=key, Body=content)

    def read(self, address):
        bucket, key = bucket_and_key(address)
        return self.s3.get_object(Bucket=bucket, Key=key)["Body"].read()

    def under(self, address):
        """A prefix matches as text."""
        bucket, prefix = bucket_and_key(address)
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
        keys = [item["Key"] for page in pages for item in page.get("Contents", [])]
        return {
            key[len(prefix) :].lstrip("/") or key.rpartition("/")[2]: self.read(
                f"s3://{bucket}/{key}"
            )
            for key in keys
        }

    def latest(self):
        return Job(self, wait_until(lambda: self.requests)[-1])

    def add_job(self, name, **state):
        """One that was not submitted from here."""
        self.put("s3://results/.keep")
        self.sagemaker.create_training_job(
            TrainingJobName=name,
            RoleArn=ROLE,
            AlgorithmSpecification={"TrainingInputMode": "File"},
            OutputDataConfig={"S3OutputPath": "s3://results/"},
            ResourceConfig={"InstanceType": "ml.m5.xlarge", "InstanceCount": 1},
        )
        self.states[name] |= state
        return self.latest()


class Job(dict):
    """Its request, and SageMaker's side of it."""

    def __init__(self, account, request):
        super().__init__(request)
        self.account, self.name = account, request["TrainingJobName"]
        self.channels = {c["ChannelName"]: c for c in request.get("InputDataConfig", [])}
        self.output = (
            f"{request['OutputDataConfig']['S3OutputPath'].rstrip('/')}/{self.name}/output"
        )

    def files(self, channel):
        source = self.channels[channel]["DataSource"]["S3DataSource"]
        if source["S3DataType"] == "S3Prefix":
            return self.account.under(source["S3Uri"])
        head, *names = json.loads(self.account.read(source["S3Uri"]))
        return {name: self.account.read(head["prefix"] + name) for name in names}

    def key_of(self, channel, name):
        return (
            bucket_and_key(self.channels[channel]["DataSource"]["S3DataSource"]["S3Uri"])[1] + name
        )

    def log(self, text, host="algo-1"):
        logs = self.account.logs
        stream = {"logGroupName": LOG_GROUP, "logStreamName": f"{self.name}/{host}-1700"}
        if not logs.describe_log_groups()["logGroups"]:
            logs.create_log_group(logGroupName=LOG_GROUP)
        logs.create_log_stream(**stream)
        now = int(time.time() * 1000)
        events = [{"timestamp": now, "message": line} for line in text.splitlines() if line]
        logs.put_log_events(**stream, logEvents=events)

    def save(self, archive, files):
        """A file's content is bytes, or a text for the target of a link."""
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz") as tar:
            for name, content in files.items():
                member = tarfile.TarInfo(name)
                if isinstance(content, str):
                    member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
                member.size, member.mtime = len(content), time.time()
                tar.addfile(member, io.BytesIO(content))
        self.account.put(f"{self.output}/{archive}.tar.gz", packed.getvalue())

    def end(self, status="Completed", **more):
        state = {"TrainingJobStatus": status, "SecondaryStatus": status}
        self.account.states[self.name] = state | more

    def start(self, folder, image, aws=None):
        """Fetch the channels, and run the entry point on them in a real container, as algo-2.

        It has no network, unless `aws` has the variables that lead it to this account.
        """
        self.folder, self.container = folder, f"tfsm-test-{uuid.uuid4().hex}"
        hosts = {"current_host": "algo-2", "hosts": ["algo-1", "algo-2"]}
        hosts |= {"network_interface_name": "eth0", "current_instance_type": "ml.g5.xlarge"}
        configs = {
            "inputdataconfig": {name: {"TrainingInputMode": "File"} for name in self.channels},
            "hyperparameters": self.get("HyperParameters", {}),
            "resourceconfig": hosts,
        }
        files = {f"input/config/{n}.json": json.dumps(c).encode() for n, c in configs.items()}
        for name in self.channels:
            files |= {f"input/data/{name}/{n}": c for n, c in self.files(name).items()}
        saved = self.account.under(self["CheckpointConfig"]["S3Uri"])
        files |= {f"checkpoints/{name}": content for name, content in saved.items()}
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        for name in ("model", "output/data", "checkpoints"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        variables = self.get("Environment", {}) | {"TRAINING_JOB_NAME": self.name}
        variables |= {"AWS_EC2_METADATA_DISABLED": "true"} | (aws or {})
        network = f"--network={'host' if aws else 'none'}"
        command = ["docker", "run", "--rm", network, f"--name={self.container}"]
        command += [f"--volume={folder}:/opt/ml", *(f"--env={k}={v}" for k, v in variables.items())]
        algorithm = self["AlgorithmSpecification"]
        command += [f"--entrypoint={algorithm['ContainerEntrypoint'][0]}", image]
        return Launch([*command, *algorithm["ContainerArguments"]])

    def finish(self, launch, status):
        """Once the container has ended: its log, its two archives and its reason."""
        self.log(launch.output, "algo-2")
        for archive, folder in (("model", "model"), ("output", "output/data")):
            found = (file for file in (self.folder / folder).rglob("*") if file.is_file())
            files = {f.relative_to(self.folder / folder).as_posix(): f.read_bytes() for f in found}
            if files:
                self.save(archive, files)
        reason = {"FailureReason": self.reason} if status == "Failed" else {}
        self.end(status, **reason)

    @property
    def reason(self):
        return (self.folder / "output/failure").read_text()[:1024]
