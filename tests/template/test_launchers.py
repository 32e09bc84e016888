"""What `tfsm init` takes from a team's launcher, and what it says is still missing."""

import json

import pytest
import tomli

from stand_ins.file_server import serving
from stand_ins.repository import repository
from tfsm.commands import doctor
from tfsm.common import pip_config
from tfsm.docker import checks

SCRIPT = "import keras, os\nkeras.Model().fit(os.environ['SM_CHANNEL_TRAIN'])\n"
FILES = {"code/train.py": SCRIPT, "common/__init__.py": "", "data/tr/a": ""}
SDK_2 = """from pathlib import Path
from sagemaker.tensorflow import TensorFlow as TF

HERE, epochs = Path(__file__).parent, 1
ROOT = Path(__file__).resolve().parent
RATE = 1e-3
values = {"epochs": 30, "rate": RATE / 2, "name": f'a "{RATE}"\\\\'}
values["amp"] = False

def make(size, count=2):
    return TF(
        entry_point="train.py", source_dir=str(ROOT / "code"), dependencies=["common"],
        role="Train", instance_type=f"ml.g5.{size}", instance_count=count,
        framework_version="2.13.0",
        max_run=2 * 60 * 60, use_spot_instances=True, max_wait=9000, hyperparameters=values,
        environment={"SET": "v2"}, tags=[{"Key": "team", "Value": "vision"}],
        metric_definitions=[{"Name": "loss", "Regex": r"loss: (\\S+)"}],
    )

make("xlarge").fit({"train": "file://data/tr", "test": TrainingInput("s3://bucket/test")})
"""
SDK_3 = """from sagemaker.train import ModelTrainer

trainer = ModelTrainer(
    training_image=image_uris.retrieve("tensorflow", region, version="2.13"), role="Train",
    source_code=SourceCode(source_dir="code", entry_script="train.py"),
    compute=Compute(
        instance_type="ml.g5.xlarge", instance_count=2, enable_managed_spot_training=True
    ),
    stopping_condition=StoppingCondition(
        max_runtime_in_seconds=7200, max_wait_time_in_seconds=9000
    ),
    hyperparameters={"epochs": 30, "rate": 0.0005, "name": 'a "0.001"\\\\', "amp": False},
    environment={"SET": "v2"}, tags=[Tag(key="team", value="vision")],
).with_metric_definitions([MetricDefinition(name="loss", regex=r"loss: (\\S+)")])
data = session.upload_data("data")
trainer.train(input_data_config=[
    InputData(channel_name="train", data_source=f"{data}/tr"),
    InputData(channel_name="test", data_source="s3://bucket/test"),
])
"""
TAKEN = {
    "script": "code/train.py",
    "source": "code",
    "role": "Train",
    "instance_type": "ml.g5.xlarge",
    "instances": 2,
    "framework_version": "2.13",
    "keras2": True,
    "max_hours": 2,
    "hyperparameters": {"epochs": 30, "rate": 0.0005, "name": 'a "0.001"\\', "amp": False},
    "environment": {"SET": "v2"},
    "tags": {"team": "vision"},
    "channels": {"train": "data/tr", "test": "s3://bucket/test"},
    "sagemaker": {
        "EnableManagedSpotTraining": True,
        "StoppingCondition": {"MaxWaitTimeInSeconds": 9000},
        "AlgorithmSpecification": {
            "MetricDefinitions": [{"Name": "loss", "Regex": r"loss: (\S+)"}]
        },
    },
}


def launcher(arguments="", before="", inputs="{'train': 'file://data/tr'}"):
    call = f"TensorFlow(entry_point='train.py', source_dir='code', {arguments}).fit({inputs})"
    return {"go.py": f"from sagemaker.tensorflow import TensorFlow\n{before}\n{call}\n"}


def notebook(*cells):
    return json.dumps({"cells": [{"cell_type": "code", "source": [cell]} for cell in cells]})


@pytest.fixture
def init(tmp_path, command, monkeypatch):
    monkeypatch.setattr(checks, "run_all", lambda timeout: [])

    def run(files, *flags, base=FILES, **options):
        repository(tmp_path, base | files)
        said = command(tmp_path, "init", *flags or ["--yes"], **options)
        file = tmp_path / "tfsm.toml"
        return said, file.exists() and tomli.loads(file.read_text("utf-8"))

    return run


@pytest.mark.parametrize(
    "files",
    [
        {"go.py": SDK_2},
        {"go.py": "\ufeff" + SDK_3.replace("\n", "\r\n")},
        {"go.ipynb": notebook("!pip install \\\n x\nx = !ls", "%%bash\nls (", f"%%time\n{SDK_3}")},
    ],
)
def test_the_settings_are_taken_over(init, files):
    said, table = init(files)
    assert {name: table[name] for name in TAKEN} == TAKEN
    assert "Done." in said and "To check" not in said


@pytest.mark.parametrize(
    "before",
    [
        "n = 1\nif x: n = 2",
        "n = 1\nn += 1",
        "for n in [1]: pass",
        "n = args.count",
        "n = 1\ndef f():\n    global n\n    n = 2",
        "n = 9**9**9",
        "n = 'x' * 10**12",
        "n = open('ran', 'w').write('x')",
        "a = 'xx'\n" + "a = a + a\n" * 60 + "n = a",
        "d = {'n': 1}\nif x: d['n'] = 2\nn = d['n']",
        "d = {'n': 1}\nd.pop(k)\nn = d['n']",
    ],
)
def test_a_value_that_is_not_certain_is_listed_with_its_line(init, tmp_path, before):
    said, table = init(launcher("hyperparameters={'n': n, 'm': 1}", before))
    assert table["hyperparameters"] == {"m": 1} and not (tmp_path / "ran").exists()
    assert "could not read n. Set it under [hyperparameters]" in said and "go.py:" in said


def test_a_launcher_that_cannot_be_parsed_is_named(init):
    assert "go.py seems to hold a launcher, but cannot be read" in init(launcher(before="("))[0]


def test_no_secret_is_copied_or_shown(init, tmp_path):
    values = "{'api_key': 'hunter2x', 'url': 'https://me:hunter2x@example.com', 'a': 'b'}"
    said, table = init(launcher(f"hyperparameters={values}, environment={values}"))
    assert "hunter2x" not in said + (tmp_path / "tfsm.toml").read_text()
    assert table["hyperparameters"] == table["environment"] == {"a": "b"}
    assert "go.py:3: api_key is a secret" in said


@pytest.mark.parametrize(
    ("flags", "answer"), [(["--launcher", "2"], "y\n"), (["--port=5000"], "2\ny\n")]
)
def test_with_several_it_asks(init, flags, answer):
    files = launcher("role='A'") | {"other.py": launcher("role='B'")["go.py"]}
    said, table = init(files, *flags, answer=answer)
    assert table["role"] == "B" and ("go.py:3 starts code/train.py" in said) == ("2" in answer)


def test_a_version_that_is_not_supported_gets_the_nearest(init):
    said, table = init(launcher("framework_version='2.4.1'"))
    assert "TensorFlow 2.4, so framework_version is 2.12" in said and table["keras2"]


@pytest.mark.parametrize(
    ("program", "script"),
    [
        ({"container/app/train": f"#!/usr/bin/env python\n{SCRIPT}"}, "container/app/train"),
        (
            {"container/train": '#!/bin/sh\npython3 /opt/go.py "$@"', "container/go.py": SCRIPT},
            "container/go.py",
        ),
    ],
)
def test_an_own_container_is_the_image_and_its_program_the_entry(init, program, script):
    files = {"container/Dockerfile": "FROM tensorflow/tensorflow:2.15.0", "data/a": ""}
    files["start.py"] = "import sagemaker\nsagemaker.estimator.Estimator('mine', 'Role').fit()"
    _, table = init(files | program, base={})
    assert (table["image"], table["script"], table["role"]) == (
        "container/Dockerfile",
        script,
        "Role",
    )


@pytest.mark.parametrize(
    ("code", "purpose"),
    [("TensorFlowModel().deploy(1)", "serves a model"), ("Processor().run()", "processes data")],
)
def test_a_repository_that_trains_nothing_is_told(init, code, purpose):
    said, table = init({"run.py": f"import sagemaker, tensorflow\n{code}"}, base={}, status=2)
    assert f"only {purpose}" in said and not table


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        (launcher(inputs="'file://data/tr'"), "train.py:2 reads SM_CHANNEL_TRAIN, but there is no"),
        (launcher(inputs="{'train': 'file://gone'}"), "The channel train has no files"),
        ({"code/requirements.txt": "tensorflow==2.11.1"}, 'set framework_version = "2.12" and'),
        ({"code/requirements.txt": "old==1.0"}, "old==1.0 has builds only up to Python 3.9"),
        ({"code/train.py": "p.add_argument('--n', required=True)"}, "train.py:1 requires --n"),
        ({"code/train.py": "import horovod.keras"}, "train.py:1 imports horovod"),
    ],
)
def test_it_and_doctor_name_what_keeps_a_click_from_working(
    init, tmp_path, monkeypatch, capsys, files, problem
):
    page = '<a href="old-1.0-cp39-cp39-linux_x86_64.whl">old-1.0-cp39-cp39-linux_x86_64.whl</a>'
    monkeypatch.setattr(checks, "engine", lambda: checks.Check("Docker", "None.", "Get it."))
    with serving(tmp_path) as address:
        monkeypatch.setattr(pip_config, "read", lambda: {"index-url": address})
        said, _ = init(launcher() | files | {"old/index.html": page})
        doctor.run(tmp_path)
    assert problem in said and "Done" not in said and problem in capsys.readouterr().out


@pytest.mark.parametrize(
    "code",
    [
        "os.environ.get('SM_CHANNEL_X', 'x')",
        "if 'SM_CHANNEL_X' in e: e['SM_CHANNEL_X']",
        "# SM_CHANNEL_X",
    ],
)
def test_a_channel_that_the_script_can_do_without_is_no_problem(init, code):
    assert "Done." in init(launcher() | {"code/train.py": code})[0]


def test_a_pinned_tensorflow_chooses_the_version(init):
    said, table = init(launcher() | {"code/requirements.txt": "tensorflow>=2.10,<2.16"})
    assert (table["framework_version"], table["keras2"]) == ("2.15", True) and "Done." in said
