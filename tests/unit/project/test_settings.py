"""tfsm.toml, its overrides, and hyperparameters."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfsm.common.errors import UsageError
from tfsm.hook.boot import contract
from tfsm.hook.protocol import secrets
from tfsm.hook.protocol.job import Job
from tfsm.project import hyperparameters, job_secrets, requirements, settings


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("instances = 1", "instanses = 1", "no setting 'instanses'. Did you mean 'instances'?"),
        ("instances = 1", "Instances = 1", "Did you mean 'instances'?"),
        ("[channels]", "[chanels]", "Did you mean 'channels'?"),
        ("instances = 1", 'instances = "two"', "instances must be a whole number"),
        ("instances = 1", "instances = true", "instances must be a whole number"),
        ("instances = 1", "instances = 0", "instances must be from 1"),
        ("keep_warm = 0", "keep_warm = nan", "keep_warm must be from 0"),
        ("instances = 1", "instances = ", "line"),
        ("instances = 1", "port = 1", "Debug Server"),
        ("instances = 1", "instance_count = 1", "Did you mean 'instances'?"),
        ("instances = 1", 'entry_point = "a.py"', "Did you mean 'script'?"),
        ("instances = 1", "dependencies = []", "Did you mean 'libraries'?"),
        ("instances = 1", "volume_size = 50", "SDK is ResourceConfig.VolumeSizeInGB here"),
        ("instances = 1", "EnableManagedSpotTraining = true", "belongs under [sagemaker]"),
        ('points = ""', 'points = "S3://bucket/x"', "checkpoints must be a path on this machine"),
        ('points = ""', r'points = "runs\new"', r"control character, \n. In double quotes"),
        ('train = "data"', r'train = "data\train"', r"control character, \t"),
        ('train = "data"', 'a-b = "data"\na_b = "data"', "would share a variable"),
        ("[secrets]", '[secrets]\nA = "my pass word"', "never the secret itself"),
        ("[secrets]", f'[secrets]\nA = "hf_{"a" * 34}"', "never the secret itself"),
        ("libraries = []", "libraries = [1]", "libraries must be a list"),
        ("rules_off = []", 'rules_off = ["unscaled"]', "rules_off may hold"),
        ("libraries = []", 'libraries = ["gone"]', "libraries: there is no folder 'gone'"),
        ('train = "data"', 'train = "gone"', "channels.train: there is no folder"),
        ('train = "data"', 'code = "data"', "rename 'code'"),
        ("training/mnist_tf2.py", "training/gone.py", "script: there is no Python file"),
        ("training/mnist_tf2.py", "tests/test_training.py", "outside the source folder"),
    ],
)
def test_a_mistake_is_named(project, old, new, message):
    project.edit("tfsm.toml", old, new)
    with pytest.raises(UsageError, match="^tfsm.toml: ") as error:
        settings.load(project.folder)
    assert message in str(error.value)


@pytest.mark.parametrize("table", ["tags", "environment", "hyperparameters"])
def test_a_setting_below_a_table_draws_a_line_unless_it_is_in_quotes(project, table):
    project.use_script("")
    project.edit("tfsm.toml", f"[{table}]", f"[{table}]\nkeep_warm = 30")
    project.tfsm("train", "--target", "process").ends(0, f"keep_warm is below [{table}]")
    project.edit("tfsm.toml", "keep_warm = 30", '"keep_warm" = 30')
    assert "keep_warm" not in project.tfsm("train", "--target", "process").ends(0).output


@pytest.mark.parametrize(
    ("listed", "described", "expected"),
    [
        ("pyproject.toml", '[project]\ndependencies = ["a>=1"]', ["a>=1"]),
        ("r.txt", '[project]\ndependencies = ["a"]\noptional-dependencies.x = ["b"]', ["a", "b"]),
        (
            "pyproject.toml",
            '[tool.poetry.dependencies]\npython = "^3"\na = "^0.2.1"\nb = "*"',
            ["a>=0.2.1,<0.3.0", "b"],
        ),
    ],
)
def test_a_pyproject_gives_its_dependencies_and_never_itself(project, listed, described, expected):
    project.write("r.txt", "-e .[x]")
    project.write("pyproject.toml", described)
    project.set(requirements=f'"{listed}"')
    assert requirements.of(settings.load(project.folder)) == expected


def test_a_mistake_gives_one_line_and_status_2_also_from_a_subfolder(project):
    project.set(gpu='"yes"')
    run = project.tfsm("train", cwd=project / "training").ends(2)
    assert run.output == "tfsm: tfsm.toml: gpu must be true or false, not 'yes'.\n"


def test_a_flag_beats_the_environment_which_beats_the_file(project, monkeypatch):
    assert settings.load(project.folder).image == "sagemaker"
    monkeypatch.setenv("TFSM_IMAGE", "variable")
    assert settings.load(project.folder, {"image": None}).image == "variable"
    assert settings.load(project.folder, {"image": "flag"}).image == "flag"


def test_bom_and_crlf_change_nothing(project):
    listed = project.write("training/requirements.txt", "six  # why\n\n-r more.txt\n")
    more = project.write("training/more.txt", "idna\\\n>=3\n")
    clean = settings.load(project.folder)
    for file in (project / "tfsm.toml", listed, more):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert settings.load(project.folder) == clean
    assert requirements.read(listed) == ["six", "idna >=3"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be"])
def test_requirements_may_be_utf16(tmp_path, encoding):
    (tmp_path / "r.txt").write_bytes("six  # é\r\nidna\\\r\n>=3\r\n".encode(encoding))
    assert requirements.read(tmp_path / "r.txt") == ["six", "idna >=3"]


def test_a_local_run_takes_its_secrets_from_the_users_environment(project, monkeypatch):
    assert job_secrets.of_local_run(settings.load(project.folder)) == {}
    project.edit("tfsm.toml", "[secrets]", '[secrets]\nMY_DATABASE = "team/db#url"')
    loaded = settings.load(project.folder)
    with pytest.raises(UsageError, match="Your environment has no MY_DATABASE"):
        job_secrets.of_local_run(loaded)
    monkeypatch.setenv("MY_DATABASE", "plain")
    variables = job_secrets.of_local_run(loaded)
    assert variables["MY_DATABASE"] == "plain"
    assert secrets.replacements(variables) == {b"plain": b"******"}
    project.edit("tfsm.toml", "[environment]", '[environment]\nMY_DATABASE = "x"')
    with pytest.raises(UsageError, match="Remove the second"):
        settings.load(project.folder)


def test_utf16_is_named(project):
    (project / "tfsm.toml").write_text("gpu = true", encoding="utf-16")
    with pytest.raises(UsageError, match="Save it as UTF-8"):
        settings.load(project.folder)


def test_toml_values_keep_their_spelling(project):
    project.edit(
        "tfsm.toml", "epochs = 5", 'rate = 1.10\ntiny = 1e-3\non = true\nsizes = [1, 2.50, "é"]'
    )
    assert settings.load(project.folder, {}, ["--batch-size", "007"]).hyperparameters == {
        "rate": "1.10",
        "tiny": "1e-3",
        "on": "true",
        "sizes": '[1, 2.50, "é"]',
        "batch-size": "007",
    }


@given(st.dictionaries(st.from_regex(r"[a-z][\w.-]*", fullmatch=True), st.text()))
def test_hyperparameters_reach_the_arguments_as_typed(values):
    parsed = hyperparameters.from_arguments([f"--{name}={value}" for name, value in values.items()])
    job = Job.from_json(json.dumps({"script": "", "source": "", "hyperparameters": parsed}))
    arguments = contract.arguments(job)
    assert (arguments[::2], arguments[1::2]) == ([f"--{n}" for n in values], list(values.values()))
    assert "'" not in "".join(hyperparameters.for_sdk(values).values())


@pytest.mark.parametrize("arguments", [["epochs", "1"], ["--epochs"], ["--a", "--b", "1"]])
def test_malformed_hyperparameters_are_refused(arguments):
    with pytest.raises(UsageError):
        hyperparameters.from_arguments(arguments)
