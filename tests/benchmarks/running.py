"""What the monitor costs, and how long `tfsm status` takes."""

import logging
import os
import time

import pytest
from moto.server import ThreadedMotoServer

from benchmarks.workbench import closing
from stand_ins import aws
from stand_ins.file_server import counting
from stand_ins.images import TENSORFLOW


def time_of_status(project, *words):
    began = time.monotonic()
    project.tfsm("status", *words).ends(0, "steps a second")
    return time.monotonic() - began


def time_of_cloud_status(project, folder):
    """Of a job whose container reaches moto. A call to any other address ends at a proxy."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    (server := ThreadedMotoServer("127.0.0.1", 0, verbose=False)).start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    with counting() as (trap, strays), pytest.MonkeyPatch.context() as patch:
        account = aws.Account(endpoint, patch)
        project.env |= aws.KEYS | {"AWS_ENDPOINT_URL": endpoint, "no_proxy": "127.0.0.1"}
        project.env |= dict.fromkeys(["http_proxy", "https_proxy"], trap)
        project.env |= {
            f"SAGEMAKER_{who}_CONFIG_OVERRIDE": os.fspath(project.write("none.yaml", ""))
            for who in ("USER", "ADMIN")
        }
        project.set(region=f'"{aws.REGION}"', role=f'"{aws.ROLE}"')
        project.tfsm("submit", "--yes", "--no-wait", "--image", "sagemaker", "--", "0").ends(0)
        with closing(account.latest().start(folder, TENSORFLOW, aws=project.env)) as container:
            container.wait_for("share of the time")
            seconds = max(time_of_status(project) for _ in range(3))
            (folder / "checkpoints/end").touch()
            container.ends(0)
    server.stop()
    assert not strays
    return seconds
