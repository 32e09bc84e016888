"""Both targets against the SDK's own driver, which is what runs in the cloud."""

import json
import os
import re
import sys

import pytest

from stand_ins.hook_run import SCRIPTS
from stand_ins.launch import Launch
from tfsm.docker import client
from tfsm.targets import sdk_environment

PLAIN_SDK = """
import sys
from sagemaker.train.configs import Compute, InputData, SourceCode
from sagemaker.train.model_trainer import Mode, ModelTrainer
from tfsm.targets import sdk_private
from tfsm.docker import checks
image, project, root = sys.argv[1:]

def own_network(compose):
    compose["networks"]["sagemaker-local"] = {"name": root.rpartition("/")[2]}
    return compose

sdk_private.edit_compose(checks.compose().require().split(), own_network)
ModelTrainer(
    training_mode=Mode.LOCAL_CONTAINER,
    training_image=image,
    local_container_root=root,
    compute=Compute(instance_type="local_cpu", instance_count=1),
    source_code=SourceCode(source_dir=f"{project}/training", entry_script="mnist_tf2.py"),
    input_data_config=[InputData(channel_name="train", data_source=f"{project}/data")],
    hyperparameters={"epochs": 5, "batch-size": 64},
).train()
"""
AWKWARD = [
    'it\'s "quoted"',
    "$HOME `id` $(id)",
    "two  spaces",
    "007",
    "1.10",
    "größe 数",
    "",
    "a\nb",
    "\\u0027",
    "True",
]


def report(run):
    return json.loads(re.search("Report: (.*)", run.ends(0).output)[1])


def comparable(found):
    """Without what differs by nature: the job's name, and the order of channels."""
    variables = found["variables"]
    everything = json.loads(variables["SM_TRAINING_ENV"]) | {"job_name": ""}
    channels = sorted(json.loads(variables["SM_CHANNELS"]))
    described = json.loads(variables["SM_INPUT_DATA_CONFIG"])
    parsed = {
        "SM_TRAINING_ENV": everything,
        "SM_CHANNELS": channels,
        "SM_INPUT_DATA_CONFIG": described,
    }
    return found["arguments"], variables | parsed


def test_both_targets_give_what_the_sdk_gives(docked, image, tmp_path):
    docked.use_script((SCRIPTS / "report.py").read_text())
    root = tmp_path / f"tfsm-plain-{os.getpid()}"
    root.mkdir()
    command = [sys.executable, "-c", PLAIN_SDK, image, docked.folder, root]
    try:
        plain = Launch(command, cwd=docked.folder, env=os.environ | sdk_environment.offline(root))
        expected = comparable(report(plain))
    finally:
        client.remove_compose_project(root.name)
    assert comparable(report(docked.tfsm("train"))) == expected

    found = json.dumps(report(docked.tfsm("train", "--target", "process")))
    output = docked.outputs()[-1]
    for local, remote in {
        docked / "training": "/opt/ml/input/data/code",
        docked / "data": "/opt/ml/input/data/train",
        docked / f".tfsm/runs/tfsm-{output.name}": "/opt/ml",
        output / "model": "/opt/ml/model",
        output: "/opt/ml/output",
    }.items():
        found = found.replace(str(local), remote)
    assert comparable(json.loads(found)) == expected


@pytest.mark.parametrize("target", ["container", "process"])
def test_values_arrive_as_typed(request, project, target):
    if target == "container":
        request.getfixturevalue("docked")
    project.use_script((SCRIPTS / "report.py").read_text())
    lines = "".join(f"\nMY_{n} = {json.dumps(value)}" for n, value in enumerate(AWKWARD))
    project.edit("tfsm.toml", "[environment]", f"[environment]{lines}")
    arguments = [text for n, value in enumerate(AWKWARD) for text in (f"--v{n}", value)]
    found = report(project.tfsm("train", "--target", target, "--", *arguments))
    assert found["arguments"] == ["--epochs", "5", "--batch-size", "64", *arguments]
    for prefix in ("SM_HP_V", "MY_"):
        assert [found["variables"][f"{prefix}{n}"] for n in range(len(AWKWARD))] == AWKWARD
    assert json.loads(found["variables"]["SM_HPS"])["v4"] == "1.10"
