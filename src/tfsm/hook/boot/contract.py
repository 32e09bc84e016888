"""SageMaker's contract with a script: the SM_* variables and the arguments, on every target."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

from ..protocol.diagnostics import swallowed
from ..protocol.job import Job, channel_for_sdk

WORKER_PORT = 2222
SDK2_CODE = "/opt/ml/code"


def arguments(job: Job) -> list[str]:
    values = dict(job.hyperparameters)
    if job.sdk2:
        values.setdefault("model_dir", job.model_dir)
    pairs = (job.spellings.get(name) or [f"--{name}", value] for name, value in values.items())
    return [word for pair in pairs for word in pair] + job.arguments


def apply(job: Job) -> None:
    """Replace what the SDK may have set, which knows our channels and garbles hyperparameters."""
    wanted = variables(job)
    for name in list(os.environ):
        if name.startswith(("SM_CHANNEL_", "SM_HP_")):
            del os.environ[name]
    os.environ.update(wanted)
    os.environ.update(job.environment)
    for name, folder in job.channels.items():
        if name != channel_for_sdk(name) and not os.path.lexists(folder):
            os.symlink(channel_for_sdk(name), folder)
    if intermediate := wanted.get("SM_OUTPUT_INTERMEDIATE_DIR"):
        os.makedirs(intermediate, exist_ok=True)


def variables(job: Job) -> dict[str, str]:
    config, data = os.path.join(job.input_dir, "config"), os.path.join(job.input_dir, "data")
    resources = json.loads(Path(config, "resourceconfig.json").read_bytes())
    described = json.loads(Path(config, "inputdataconfig.json").read_bytes())
    ours = {"code": job.source, "sm_drivers": os.path.join(data, "sm_drivers")}
    channels = {**job.channels, **ours}
    described = {channel_for_sdk(channel): mode for channel, mode in described.items()}
    hosts = sorted(resources["hosts"])
    name = job.name or os.environ["TRAINING_JOB_NAME"]
    typed = {key: _typed(value) for key, value in job.hyperparameters.items()}
    shared = {
        "current_host": resources["current_host"],
        "current_instance_type": resources["current_instance_type"],
        "hosts": hosts,
        "master_addr": "algo-1",
        "master_port": 7777,
        "input_data_config": {channel: described[channel_for_sdk(channel)] for channel in channels},
        "input_config_dir": config,
        "input_data_dir": data,
        "input_dir": job.input_dir,
        "log_level": _typed(os.environ.get("SM_LOG_LEVEL", "20")),
        "model_dir": job.model_dir,
        "network_interface_name": resources["network_interface_name"],
        "num_cpus": os.cpu_count(),
        "num_gpus": int(os.environ.get("SM_NUM_GPUS") or _count_gpus()),
        "num_neurons": int(os.environ.get("SM_NUM_NEURONS") or 0),
        "output_data_dir": os.path.join(job.output_dir, "data"),
        "resource_config": resources,
    }
    extra = {"channel_input_dirs": channels, "hyperparameters": typed, "job_name": name}
    values: dict[str, Any] = {
        **shared,
        **{f"channel_{channel}": folder for channel, folder in channels.items()},
        **{f"channel_{channel_for_sdk(channel)}": folder for channel, folder in channels.items()},
        **{f"hp_{key.replace('-', '_')}": text for key, text in job.hyperparameters.items()},
        "channels": list(channels),
        "current_host_rank": hosts.index(resources["current_host"]),
        "entry_script": job.script,
        "host_count": len(hosts),
        "hps": typed,
        "output_dir": job.output_dir,
        "output_failure": os.path.join(job.output_dir, "failure"),
        "source_dir": job.source,
        "training_env": {**shared, **extra},
    }
    if job.sdk2 or job.sdk2_variables:
        values.update(_of_sdk2(job, values["training_env"]))
    result = {f"SM_{key.upper()}": _text(value) for key, value in values.items()}
    result.update(TRAINING_JOB_NAME=name, TFSM_CHECKPOINT_DIR=job.checkpoints)
    if len(hosts) > 1:
        workers = [f"{host}:{WORKER_PORT}" for host in hosts]
        task = {"type": "worker", "index": values["current_host_rank"]}
        result["TF_CONFIG"] = json.dumps({"cluster": {"worker": workers}, "task": task})
    return result


def _of_sdk2(job: Job, described: dict[str, Any]) -> dict[str, Any]:
    shared = {
        "framework_module": "sagemaker_tensorflow_container.training:main",
        "is_hetero": False,
        "module_dir": job.source,
        "module_name": job.script.removesuffix(".py"),
        "output_dir": job.output_dir,
        "output_intermediate_dir": os.path.join(job.output_dir, "intermediate"),
        "user_entry_point": job.script,
    }
    master = described["hosts"][0]
    extra = {
        "additional_framework_parameters": {},
        "is_master": described["current_host"] == master,
        "master_hostname": master,
    }
    values = dict(job.hyperparameters)
    if job.sdk2:
        values.setdefault("model_dir", job.model_dir)
    return {
        **shared,
        **{f"hp_{name}": text for name, text in values.items()},  # it kept the dashes
        "framework_params": {},
        "user_args": arguments(job),
        "training_env": {**described, **shared, **extra},
    }


def write_input_folder(job: Job, instance_type: str) -> None:
    """Lay out what the SDK would under /opt/ml/input."""
    files = {
        "hyperparameters": job.hyperparameters,
        "inputdataconfig": {
            channel_for_sdk(name): {"TrainingInputMode": "File"}
            for name in [*job.channels, "code", "sm_drivers"]
        },
        "resourceconfig": {
            "current_host": "algo-1",
            "hosts": ["algo-1"],
            "network_interface_name": "ethwe",
            "current_instance_type": instance_type,
        },
    }
    Path(job.input_dir, "config").mkdir(parents=True)
    Path(job.input_dir, "data", "sm_drivers").mkdir(parents=True)
    for name, content in files.items():
        Path(job.input_dir, "config", f"{name}.json").write_text(json.dumps(content), "utf-8")
    with swallowed("link the code", OSError):  # Windows allows that only in developer mode
        Path(job.input_dir, "data", "code").symlink_to(job.source, target_is_directory=True)


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _typed(text: str) -> Any:
    """Give JSON's value, as the SDK does, unless that would change a scalar's spelling."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return text
    return value if isinstance(value, (list, dict)) or _text(value) == text else text


def _count_gpus() -> int:
    if not shutil.which("nvidia-smi"):
        return 0
    listing = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True).stdout
    return sum(line.startswith(b"GPU ") for line in listing.splitlines())
