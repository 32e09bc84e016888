"""The rival: the SDK in local mode, with pydevd-pycharm in requirements.txt."""

import os
import sys

from sagemaker.train.configs import Compute, InputData, SourceCode
from sagemaker.train.model_trainer import Mode, ModelTrainer

from tfsm.docker import checks
from tfsm.targets import sdk_private


def on_the_hosts_network(compose):
    for service in compose["services"].values():
        del service["networks"]
        service["network_mode"] = "host"
    return {"services": compose["services"]}


image, root, *variables = sys.argv[1:]
sdk_private.edit_compose(checks.compose().require().split(), on_the_hosts_network)
ModelTrainer(
    training_mode=Mode.LOCAL_CONTAINER,
    training_image=image,
    local_container_root=root,
    compute=Compute(instance_type="local_cpu", instance_count=1),
    source_code=SourceCode(
        source_dir=os.path.abspath("training"),
        entry_script="mnist_tf2.py",
        requirements="requirements.txt",
    ),
    input_data_config=[InputData(channel_name="train", data_source=os.path.abspath("data"))],
    environment=dict(pair.split("=", 1) for pair in variables) | {"OPT_OUT_TRACKING": "true"},
).train()
