import logging
import os
from types import SimpleNamespace

import pytest

from stand_ins.file_server import counting


@pytest.fixture(scope="session")
def endpoint():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture
def account(project, endpoint, monkeypatch, tmp_path):
    """An empty one, at which the project points. The SDK's two config.yaml are in tmp_path."""
    from stand_ins import aws

    project.env |= aws.KEYS | {"AWS_ENDPOINT_URL": endpoint}
    for owner in ("user", "admin"):
        (file := tmp_path / f"{owner}.yaml").touch()
        project.env[f"SAGEMAKER_{owner.upper()}_CONFIG_OVERRIDE"] = str(file)
    project.set(region=f'"{aws.REGION}"', role=f'"{aws.ROLE}"')
    # A call to any other address ends at this proxy, and fails the test.
    with counting() as (trap, strays):
        proxies = dict.fromkeys(["http_proxy", "https_proxy"], trap) | {"no_proxy": "127.0.0.1"}
        project.env |= proxies
        yield aws.Account(endpoint, monkeypatch)
    assert not strays


@pytest.fixture
def tfsm(project, account, monkeypatch, capsys, request):
    """Run a command in this process, which has the SDK imported once for all tests."""
    from tfsm.commands import cli
    from tfsm.common import interrupts
    from tfsm.targets.cloud import local_files, watch

    monkeypatch.setattr(watch, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(interrupts, "install", lambda: None)
    if "image" not in request.fixturenames:  # nothing will run the hook, and moto takes 3 s for it
        project.write("../tool/hook/__main__.py", "")
        monkeypatch.setattr(local_files, "PACKAGE", project.write("../tool/__init__.py", "").parent)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)

    def run(*arguments, status=0, saying="", folder=project.folder):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(os, "environ", os.environ | project.env)
            patch.chdir(folder)
            capsys.readouterr()
            ended = cli.main(list(arguments))
        out, said = capsys.readouterr()
        assert ended == status and saying in said, said
        return SimpleNamespace(out=out, said=said)

    yield run
    logging.disable(logging.NOTSET)


@pytest.fixture
def submit(tfsm, account):
    """Give the job, with what the command said."""

    def run(*arguments, **options):
        result = tfsm("submit", "--yes", "--no-wait", *arguments, **options)
        job = account.latest()
        job.said = result.said
        assert result.out == f"{job.name}\n"
        return job

    return run
