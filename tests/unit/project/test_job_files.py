"""Which files a job gets."""

import os
import random
import subprocess
from pathlib import Path

import pytest

from tfsm.project import job_files, settings

CERTIFICATE = "-----BEGIN CERTIFICATE-----\nx\n-----END CERTIFICATE-----\n"
KEY = "-----BEGIN PRIVATE KEY-----\nx\n-----END PRIVATE KEY-----\n"


@pytest.fixture(autouse=True)
def no_rules_of_the_users(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)


def write(folder, *names, text=""):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def git(folder, *arguments):
    return subprocess.check_output(["git", *arguments], cwd=folder, text=True)


def select(project, more="", source="."):
    write(project / source, "train.py")
    text = f'script = "{source}/train.py"\nsource = "{source}"\n{more}'
    loaded = settings.load(project, text=text)
    return job_files.of(loaded.source, loaded)


@pytest.mark.parametrize("seed", range(25))
def test_it_takes_what_git_would_track(tmp_path, seed):
    draw, folders = random.Random(seed), ["", "a/", "b/", "a/b/", "a/a/", "b/a/b/"]
    write(tmp_path, *(f + name for f in folders for name in ("x.py", "y.log", "z z")))
    patterns = ["*", "*/", "/*", "a", "a/", "/b", "b/*", "a/**", "**/b", "a/**/x.py", "*.log"]
    patterns += ["*.py", "?.[lp]*", "z z ", "a/b/", "**/a/", "a/*/", "# a", "", "/", "a/**/"]
    for folder in folders[:4]:
        lines = [draw.choice(["", "!"]) + draw.choice(patterns) for _ in range(draw.randrange(6))]
        write(tmp_path, f"{folder}.gitignore", text="\n".join(lines))
    without_a_repository = select(tmp_path).files.keys()
    git(tmp_path, "init", "-q")
    tracked = {
        *git(tmp_path, "ls-files", "--others", "--exclude-standard").splitlines(),
        "train.py",
    }
    assert without_a_repository == select(tmp_path).files.keys() == tracked


def test_the_rules_above_the_source_and_outside_the_tree_count_and_a_tracked_file_stays(tmp_path):
    repository = tmp_path / "repository"
    write(repository / "ml/src", "a.log", "b.tmp", "c.mine", "gen/kept.py", "gen/other.py")
    git(repository, "init", "-q")
    write(repository, ".gitignore", text="*.log\n/ml/src/gen/\n")
    write(repository, ".git/info/exclude", text="*.tmp")
    write(tmp_path, "config/git/ignore", text="*.mine")
    git(repository, "add", "-f", "ml/src/gen/kept.py")
    found = select(repository / "ml", source="src")
    assert list(found.files) == ["gen/kept.py", "train.py"]
    assert found.left_out == ["a.log", "b.tmp", "c.mine", "gen/other.py"]


@pytest.mark.parametrize("rule", ["*", "build/"])
def test_a_source_that_is_itself_ignored_keeps_its_files(tmp_path, rule):
    write(tmp_path, ".gitignore", text=f"{rule}\n*.log")
    write(tmp_path, "build/src/model.py", "build/src/a.log")
    assert list(select(tmp_path, source="build/src").files) == ["model.py", "train.py"]


def test_credentials_environments_and_data_stay_whatever_include_says(tmp_path, capsys):
    barred = [".aws/credentials", ".ssh/id_rsa", "kaggle.json", "prod.env", ".env.local", "a.pem"]
    barred += ["env/conda-meta/x", "py/pyvenv.cfg", ".dvc/cache/ab", ".tfsm/x", "tfsm/x.py"]
    barred += ["data/x.npy", "ckpt/x", "output/20260101-000000-abcdef/model/x", ".netrc"]
    code = ["output/__init__.py", "secrets.py", "credentials/__init__.py", ".env.example"]
    write(tmp_path, *barred, *code)
    write(tmp_path, "gcp-1234.json", "deploy", "both.pem", text=CERTIFICATE + KEY)
    write(tmp_path, "ca.pem", text=CERTIFICATE)
    (tmp_path / "harmless").symlink_to(".aws/credentials")
    (tmp_path / "more").symlink_to("data")
    found = select(tmp_path, 'include = ["*"]\ncheckpoints = "ckpt"\n[channels]\ntrain = "data"')
    assert found.files.keys() == {*code, "ca.pem", "train.py"}
    assert {"data", "env", "output/20260101-000000-abcdef"} < set(found.left_out)
    assert "kaggle.json holds credentials" in capsys.readouterr().err


@pytest.mark.parametrize("pattern", ["src/big/*.txt", "big/v.txt", "*.txt", "**/v.txt", "./big/v*"])
def test_include_adds_ignored_files(tmp_path, pattern):
    write(tmp_path, ".gitignore", text="big/\nlogs/")
    write(tmp_path, "src/big/v.txt", "src/big/w.bin", "src/logs/a/b")
    found = select(tmp_path, f'include = ["{pattern}"]', "src")
    assert (list(found.files), found.left_out) == (["big/v.txt", "train.py"], ["big/w.bin", "logs"])


def test_a_channel_that_is_also_a_package_gives_only_its_code(tmp_path):
    write(tmp_path, "data/__init__.py", "data/load.py", "data/rows.csv", "data/images/a.py")
    found = select(tmp_path, '[channels]\ntrain = "data"')
    assert list(found.files) == ["data/__init__.py", "data/load.py", "train.py"]
    assert found.left_out == ["data/images", "data/rows.csv"]


def test_no_folder_that_is_left_out_is_entered(tmp_path, monkeypatch):
    write(tmp_path, ".gitignore", text="logs/\nvocab/")
    write(tmp_path, "data/a/x", "logs/a/x", "vocab/x", "env/pyvenv.cfg")
    (tmp_path / "circle").symlink_to(".")
    entered, iterdir = [], Path.iterdir
    monkeypatch.setattr(Path, "iterdir", lambda path: entered.append(path) or iterdir(path))
    found = select(tmp_path, 'include = ["/vocab"]\n[channels]\ntrain = "data"')
    assert entered == [tmp_path, tmp_path / "vocab"]
    assert found.left_out == ["circle", "data", "env", "logs"]
