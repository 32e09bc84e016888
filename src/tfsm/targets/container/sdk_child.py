"""The process in which the SDK runs local mode. See `local_mode`.

It reads one request from standard input, and ends with Compose as soon as that input closes.
"""

import json
import os
import posixpath
import queue
import signal
import sys
import threading
from pathlib import Path
from typing import Any

import psutil

from tfsm.hook.protocol import diagnostics
from tfsm.hook.protocol.diagnostics import swallowed
from tfsm.hook.protocol.job import CHECKPOINTS, CODE, DATA, TOOL, channel_for_sdk
from tfsm.targets import sdk_private


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=follow_launcher, args=(requests,), daemon=True).start()
    try:
        sdk_private.import_quickly()
        train(json.loads(requests.get()))
    except Exception as error:
        diagnostics.note("The SDK failed", error)
        print(f"{type(error).__name__}: {error}")
        end()  # here, while the error keeps the trainer from tidying up
    end()


def follow_launcher(requests: "queue.SimpleQueue[str]") -> None:
    for line in sys.stdin:
        requests.put(line)
    end()


def end() -> None:
    for child in psutil.Process().children(recursive=True):
        with swallowed("end Compose", psutil.Error):
            child.kill()  # a gentler signal would make Compose stop the containers
    os._exit(0)  # a normal exit would delete the drivers that the containers have mounted


def train(request: dict[str, Any]) -> None:
    from sagemaker.train.configs import Compute, InputData, SourceCode
    from sagemaker.train.model_trainer import Mode, ModelTrainer

    diagnostics.write_to(os.path.join(request["output"], diagnostics.FILE))
    root = Path(request["root"])
    places = [*request["folders"], *request["ours"]]
    channels = [channel_for_sdk(p.removeprefix(f"{DATA}/")) for p in places if p != CODE]
    # Docker would create the mount points as root, and then the user could not delete them.
    folders = [*places, *(f"{DATA}/{name}" for name in (*channels, "sm_drivers"))]
    for place, local in request["read_only"].items():
        folders.append(place if os.path.isdir(local) else posixpath.dirname(place))
    for number in range(1, request["instances"] + 1):
        for place in (place for place in folders if place.startswith("/opt/ml/input/")):
            (root / f"algo-{number}" / place.removeprefix("/opt/ml/")).mkdir(
                parents=True, exist_ok=True
            )
    # The SDK would mount the user's folders writable, so it is given stand-ins.
    (script := root / "stand-in" / request["script"]).parent.mkdir(parents=True)
    script.touch()
    stand_in = str(root / "stand-in")
    trainer = ModelTrainer(
        training_mode=Mode.LOCAL_CONTAINER,
        training_image=request["image"]["id"],
        base_job_name="tfsm",
        local_container_root=str(root),
        compute=Compute(
            instance_type="local_gpu" if request["gpu"] else "local_cpu",
            instance_count=request["instances"],
        ),
        source_code=SourceCode(
            source_dir=stand_in, entry_script=request["script"], command=request["command"]
        ),
        input_data_config=[InputData(channel_name=name, data_source=stand_in) for name in channels],
        hyperparameters=request["hyperparameters"],
        environment={"OPT_OUT_TRACKING": "true"} | request["environment"],
    )
    (root / "model").mkdir()
    sdk_private.edit_compose(request["compose"], lambda file: adapt(file, request))
    sdk_private.train(trainer)


def adapt(compose: dict[str, Any], request: dict[str, Any]) -> Any:
    """Change in the SDK's Compose file what the SDK has no options for."""
    redirected = {
        "/opt/ml/model": os.path.join(request["output"], "model"),
        "/opt/ml/output": request["output"],
        CHECKPOINTS: request["checkpoints"],
    }
    redirected |= request["ours"] | request["read_only"]
    for network in compose.get("networks", {}).values():
        network["name"] = request["name"]
    for host, service in compose["services"].items():
        volumes = request["volumes"][int(host.partition("-")[2]) - 1]
        volumes |= {
            f"{DATA}/{channel_for_sdk(posixpath.basename(p))}": v for p, v in volumes.items()
        }
        compose.setdefault("volumes", {}).update({v: {"external": True} for v in volumes.values()})
        bind = {"selinux": "z"} if service["volumes"][0].endswith(":z") else {}
        pairs = (volume.removesuffix(":z").rpartition(":") for volume in service["volumes"])
        mounts = {target: source for source, _, target in pairs if target not in volumes}
        del mounts["/opt/ml/output/data"]
        service["volumes"] = [
            {
                "type": "bind",
                "source": source,
                "target": target,
                "read_only": target == TOOL or target in request["read_only"],
                # Else Compose joins source and target with a colon. Version 1 lacks the option.
                "bind": bind | ({"create_host_path": False} if ":" in source else {}),
            }
            for target, source in (mounts | redirected).items()
        ] + [
            {"type": "volume", "source": name, "target": place, "volume": {"nocopy": True}}
            for place, name in volumes.items()
        ]
        service["image"] = request["image"]["name"]
        service["shm_size"] = request["shm_size"].lower()
        if not request["has_network"]:
            del service["networks"]
            service |= {"network_mode": "none", "extra_hosts": [f"{host}:127.0.0.1"]}
    return escaped(compose)


def escaped(value: Any) -> Any:
    """Compose would expand each $."""
    if isinstance(value, dict):
        return {key: escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [escaped(item) for item in value]
    return value.replace("$", "$$") if isinstance(value, str) else value


if __name__ == "__main__":
    main()
