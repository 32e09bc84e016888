"""`tfsm init`. test_installed.py runs it from a wheel, and clicks Debug."""

import json
import re
import subprocess

import pytest
import tomli

from stand_ins.environments import BIN, REPOSITORY
from stand_ins.project import GIT
from stand_ins.repository import FILES, contents, repository
from tfsm.common.errors import UsageError
from tfsm.ide import mappings, run_configs
from tfsm.project import requirements, settings
from tfsm.scaffold import home, merges

TRAINS = "import keras\nkeras.Model().fit()\n"
GUARD = "\nif __name__ == '__main__':\n    main()\n"
OURS = json.dumps({"configurations": [{"name": "Debug", "program": "tfsm/__main__.py"}]}).encode()


@pytest.fixture
def team(tmp_path):
    return repository(tmp_path / "mnist-debug")


def test_it_adds_its_files_changes_none_and_a_second_run_does_nothing(team, generated, command):
    before = contents(team.folder)
    assert "scripts/train.py" in command(team.folder, "init", status=1, answer="n\n")
    assert contents(team.folder) == before and not (team / ".tfsm").exists()

    command(team.folder, "init", answer="y\n")
    after, shared = contents(team.folder), contents(generated)
    assert after.pop(".gitignore").startswith(before.pop(".gitignore"))
    assert before.items() <= after.items()
    added = after.keys() - before.keys()
    assert {name for name in shared if name.startswith("tfsm/")} <= added <= shared.keys()
    differing = {name for name in added if after[name] != shared[name]}
    differing -= {"tfsm/commit.txt", "tfsm/delivered.json"}
    assert len(added) <= 25 and differing == {
        "tfsm.toml",
        *(f".run/{n}.run.xml" for n in ("Debug Server", "Attach to debugpy")),
    }
    own_name = f'job_prefix = "{team.folder.name}"'.encode()
    assert own_name in after["tfsm.toml"]
    after["tfsm.toml"] = after["tfsm.toml"].replace(own_name, b"")
    assert not any(re.search(rb"(?i)mnist|training\b", after[name]) for name in differing)

    loaded = settings.load(team.folder)
    assert (loaded.source, requirements.of(loaded)) == (team.folder, ["numpy"])
    assert (loaded.channels, loaded.hyperparameters) == ({"train": str(team / "data")}, {})
    for kind in (run_configs.DebugServer, run_configs.DapAttach):
        assert not kind(team.folder).drifted(mappings.wanted_mappings(loaded))
    listing = [*GIT, "ls-files", "--others", "--exclude-standard", "-z"]
    seen = subprocess.check_output(listing, cwd=team.folder, text=True).split("\0")[:-1]
    assert set(seen) == added - {".idea/workspace.xml"}  # though the team ignores *.zip
    linted = subprocess.check_output(
        [BIN / "ruff", "check", "--no-cache", "--show-files"], cwd=team.folder
    )
    assert b"scripts" in linted and b"__main__" not in linted

    after = contents(team.folder)
    assert "nothing was changed" in command(team.folder, "init", "--yes")
    own_copy = [BIN / "python", "-B", "tfsm", "init"]  # it has no template, and must fetch none
    again = subprocess.run(own_copy, cwd=team.folder, capture_output=True, text=True, check=True)
    assert "nothing was changed" in again.stderr and "Fetching" not in again.stderr
    assert "up to date" in command(team.folder, "update")
    assert contents(team.folder) == after


@pytest.mark.parametrize(
    ("files", "flags", "expected"),
    [
        ({"fit.py": TRAINS, "util.py": "x = 1"}, [], {"script": "fit.py", "channels": {}}),
        (
            {"src/acme/__init__.py": "", "src/acme/train.py": "from . import x" + GUARD},
            [],
            {"script": "acme.train", "source": "."},
        ),
        (
            {
                "go.py": "import sagemaker\nTensorFlow(entry_point='net.py', source_dir='code')",
                "code/net.py": "print('SM_CHANNEL_TRAINING SM_CHANNEL_VAL_SET')",
                "requirements.txt": "sagemaker",
                "Data/train/a": "",
                "Data/val-set/a": "",
            },
            [],
            {
                "script": "code/net.py",
                "source": "code",
                "requirements": "",
                "channels": {"training": "Data/train", "val_set": "Data/val-set"},
            },
        ),
        (
            {"job/train.py": "import lib\n" + TRAINS, "job/requirements.txt": "", "lib.py": ""},
            [],
            {"source": ".", "requirements": "job/requirements.txt"},
        ),
        (
            {"train.py": TRAINS, 'a & "b"/x.py': "", "r.txt": "", "d/a": ""},
            ["--script", 'a & "b"/x.py', "--source", 'a & "b"', "--requirements", "r.txt"]
            + ["--data", "d", "--data", "a.b=s3://bucket/x", "--image", "slim", "--port", "5000"],
            {
                "source": 'a & "b"',
                "requirements": "r.txt",
                "image": "slim",
                "channels": {"train": "d", "a.b": "s3://bucket/x"},
            },
        ),
    ],
)
def test_what_it_finds(tmp_path, command, files, flags, expected):
    team = repository(tmp_path / "R&D {{ x }}", files)
    command(team.folder, "init", "--yes", *flags)
    assert expected.items() <= tomli.loads((team / "tfsm.toml").read_text()).items()
    server = run_configs.DebugServer(team.folder)
    assert not server.drifted(mappings.wanted_mappings(settings.load(team.folder)))
    assert server.port == (5000 if flags else 4200)
    assert team.configuration("Launcher").find("module").get("name") == team.folder.name


@pytest.mark.parametrize(
    ("files", "flags", "said"),
    [
        ({"tfsm/mine.py": ""}, [], "tfsm/ is taken"),
        ({"tfsm": ""}, [], "tfsm is taken"),
        ({"tfsm.toml": "mine = 1"}, [], "tfsm.toml is taken"),
        ({".run/train.run.xml": "<a/>"}, [], "train.run.xml is taken"),
        ({".vscode": ""}, [], ".vscode is in the way"),
        ({".vscode/launch.json": "{ oops"}, [], "Cannot add to .vscode/launch.json"),
        ({}, ["--script", "gone.py"], "no Python file or module"),
        ({}, ["--source", "data"], "Found no training script"),
        ({}, ["--data", "gone"], "no folder 'gone'"),
        ({}, ["--data", "code=data"], "rename 'code'"),
    ],
)
def test_a_refusal_comes_before_anything_is_written(tmp_path, command, files, flags, said):
    team = repository(tmp_path, FILES | files)
    before = contents(team.folder)
    assert said in command(team.folder, "init", "--yes", *flags, status=2)
    assert contents(team.folder) == before


@pytest.mark.parametrize(
    ("theirs", "names"),
    [
        ('\ufeff{\r\n // "configurations": [\r\n "configurations": [{"name": "Debug",},],\r\n}', 2),
        ('{"configurations": [/* none */], "url": "http://x"}', 1),
        ('{"version": "0.2.0"}', 1),
        ('{"compounds": [{"configurations": ["A"]}], "configurations": [{"name": "Debug"}]}', 2),
        ('{"compounds": [{"configurations": ["A"]}]}', 1),
        ("{}", 1),
        ("", 1),
    ],
)
def test_a_launch_json_keeps_every_byte(team, theirs, names):
    file = team.write(merges.LAUNCH, "")
    file.write_bytes(theirs.encode())
    file.write_bytes(merged := merges.launch(team.folder, OURS))
    remaining = iter(merged)
    assert all(byte in remaining for byte in theirs.encode())
    assert "\r" not in theirs or merged.count(b"\n") == merged.count(b"\r\n")
    plain = re.sub(r" //.*|/\*.*?\*/|,(?=\s*[\]}])", "", merged.decode("utf-8-sig"))
    found = [each["name"] for each in json.loads(plain)["configurations"]]
    assert found == ["Debug (tfsm)", "Debug"][-names:]
    assert merges.launch(team.folder, OURS) == merged


@pytest.mark.parametrize(
    "manager", ["", '<component name="RunManager" selected="Python.x"><list /></component>']
)
def test_an_open_projects_workspace_and_module_are_used(team, command, manager):
    team.write(merges.WORKSPACE, f'<project><component name="Mine" />{manager}</project>')
    team.write(".idea/acme.iml", "")
    command(team.folder, "init", "--yes")
    text = (team / merges.WORKSPACE).read_text()
    assert text.count('selected="') == text.count('selected="Compound.Debug"') == 1
    assert '"Mine"' in text and ("<list />" in text) == bool(manager)
    assert not run_configs.unknown_modules(team.folder)


def test_the_home_is_spelt_once_in_the_code_and_once_in_the_manual():
    search = [*GIT, "grep", "-l", "--untracked", home.HOME.partition(":")[2]]
    found = subprocess.check_output(search, cwd=REPOSITORY, text=True).split()
    assert sorted(name.rpartition("/")[2] for name in found) == ["README.md", "home.py"]


def test_pip_gets_each_of_cookiecutters_spellings():
    assert home.for_pip("gh:a/b") == "git+https://github.com/a/b"
    assert home.for_pip("git@example.com:a/b.git") == "git+ssh://git@example.com/a/b.git"
    assert home.for_pip("https://example.com/a") == "git+https://example.com/a"
    with pytest.raises(UsageError, match="is no git URL"):
        home.for_pip("some-package")
