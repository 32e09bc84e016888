"""The session, the bucket and the role. None needs a right beyond those of a submit."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from tfsm.common import aws, aws_errors
from tfsm.common.errors import UsageError
from tfsm.hook.protocol.console import say
from tfsm.hook.protocol.diagnostics import note, swallowed
from tfsm.targets.cloud import artifacts
from tfsm.targets.cloud.fields import Fields
from tfsm.targets.cloud.sdk_config import SdkConfig
from tfsm.targets.cloud.secret_places import Place
from tfsm.targets.cloud.watch import LOG_GROUP

BUCKET_NAME = re.compile(r"(?!.*\.\.|[\d.]+$)[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]")
FOR_A_VPC = ["ec2:CreateNetworkInterface", "ec2:DeleteNetworkInterface", "ec2:DescribeSubnets"]


@dataclass(frozen=True)
class Bucket:
    name: str
    prefix: str
    owner: str = ""  # of the default bucket, whose name anyone can guess and take
    is_missing: bool = False

    def address(self, *parts: str) -> str:
        return "/".join(["s3:/", self.name, *filter(None, [self.prefix, *parts])])

    @property
    def if_ours(self) -> dict[str, str]:
        return {"ExpectedBucketOwner": self.owner} if self.owner else {}


def checked_session(region: str) -> Any:
    session = aws.session(region)
    aws.require_credentials(session)
    if not session.region_name:
        raise UsageError("Cannot reach SageMaker: no AWS region. Set region in tfsm.toml.")
    return session


def name_and_prefix(setting: str) -> tuple[str, str]:
    name, prefix = aws.bucket_and_key(re.sub("(?i)^s3://", "", setting.strip()))
    return name, prefix.strip("/")


def bucket(session: Any, setting: str, config: SdkConfig) -> Bucket:
    name, prefix = name_and_prefix(setting)
    origin = "bucket in tfsm.toml" if name else "DefaultS3Bucket in the SDK's config.yaml"
    if not name or name == config.bucket:
        name, prefix = config.bucket, prefix or config.prefix.strip("/")
    if not name:
        owner = session.client("sts").get_caller_identity()["Account"]
        default = Bucket(f"sagemaker-{session.region_name}-{owner}", prefix, owner)
        return replace(default, is_missing=_is_missing(session, default))
    if not BUCKET_NAME.fullmatch(name):
        raise UsageError(
            f"{name!r} is no name of a bucket, which has 3 to 63 lower-case letters, digits, "
            f"- and dots. Fix {origin}."
        )
    if _is_missing(session, Bucket(name, prefix)):
        raise UsageError(f"There is no bucket {name}. Fix {origin}, or create the bucket.")
    return Bucket(name, prefix)


def _is_missing(session: Any, wanted: Bucket) -> bool:
    s3 = session.client("s3")
    try:
        s3.head_bucket(Bucket=wanted.name, **wanted.if_ours)
    except s3.exceptions.ClientError as error:
        if aws_errors.code(error) in ("404", "NoSuchBucket"):
            return True
        note("Could not look at the bucket", error)  # the user may have only a prefix of it
    return False


def create(session: Any, default: Bucket) -> None:
    say(f"Creating SageMaker's default bucket, {default.name}.")
    s3, region = session.client("s3"), session.region_name
    where = {"CreateBucketConfiguration": {"LocationConstraint": region}}
    with swallowed("create a bucket twice", s3.exceptions.BucketAlreadyOwnedByYou):
        s3.create_bucket(Bucket=default.name, **({} if region == "us-east-1" else where))


def role_arn(session: Any, role: str) -> str:
    if role.startswith("arn:"):
        return role
    try:  # its ARN may have a path
        answer = session.client("iam", config=aws.IMPATIENT).get_role(RoleName=role.split("/")[-1])
        return str(answer["Role"]["Arn"])
    except aws_errors.ANY as error:
        if aws_errors.code(error) == "NoSuchEntity":
            raise UsageError(f"There is no IAM role {role}. Fix role in tfsm.toml.") from None
        note("Could not look up the role", error)
    _, partition, _, _, owner, _ = session.client("sts").get_caller_identity()["Arn"].split(":", 5)
    return f"arn:{partition}:iam::{owner}:role/{role}"


def warn_of_role(session: Any, request: Fields, code: str, secrets: Iterable[Place]) -> None:
    """Only a warning: IAM's simulation sees neither a bucket's policy nor a condition."""
    if os.environ.get("SAGEMAKER_VALIDATE_ROLE", "").lower() in ("false", "0", "no"):
        return
    role, name = request["RoleArn"], request["TrainingJobName"]
    _, partition, _, _, owner, _ = role.split(":", 5)
    s3, model = f"arn:{partition}:s3:::", artifacts.address_of(request, artifacts.MODEL)
    group = f"arn:{partition}:logs:{session.region_name}:{owner}:log-group:{LOG_GROUP}"
    needs = {
        f"{s3}{code.removeprefix('s3://')}file": ["s3:GetObject"],
        f"{s3}{model.removeprefix('s3://')}": ["s3:PutObject"],
        f"{group}:log-stream:{name}/algo-1": ["logs:CreateLogStream", "logs:PutLogEvents"],
        **({"*": FOR_A_VPC} if "VpcConfig" in request else {}),
    }
    for each in secrets:  # a secret's ARN ends in six characters that AWS draws
        arn = f"arn:{partition}:secretsmanager:{each.region}:{owner}:secret:{each.id}-XXXXXX"
        needs[each.id if each.id.startswith("arn:") else arn] = ["secretsmanager:GetSecretValue"]
    iam, denied = session.client("iam", config=aws.IMPATIENT), set()
    with swallowed("check the role", *aws_errors.ANY):
        for resource, actions in needs.items():
            results = iam.simulate_principal_policy(
                PolicySourceArn=role, ActionNames=actions, ResourceArns=[resource]
            )["EvaluationResults"]
            denied |= {r["EvalActionName"] for r in results if r["EvalDecision"] != "allowed"}
    if denied:
        say(
            f"The role {role} seems to lack {', '.join(sorted(denied))}. Add that to its policy "
            "if the job fails. SAGEMAKER_VALIDATE_ROLE=false skips this check."
        )
