"""Generating and updating a project."""

import os
import shutil
import subprocess
import xml.etree.ElementTree as ET

import jinja2
import pytest
import tomli
from hypothesis import given
from hypothesis import strategies as st

from stand_ins.environments import BIN, SOURCE, TEMPLATE
from stand_ins.project import GIT, Project, commit_all, cookiecutter, cruft
from stand_ins.repository import contents
from template import settings_file
from tfsm import __version__
from tfsm.project import settings

TEAM = """
default_context:
  image: team/trainer:1.0
  debug_port: 5678
  role: Trainer
  region: eu-west-1
  tags: team=vision,stage=dev
"""


@pytest.mark.parametrize(
    "answer",
    [
        "project_slug=../outside",
        "project_slug=new/deeper/down",
        "project_slug=has space",
        "project_slug=con",
        "project_name=tab\there",
        "debug_port=80",
        "debug_port=70000",
        "debug_port=4200 ",
        'image=x" y',
        "region=Ireland",
        "tags=a=1,a=2",
    ],
)
def test_a_bad_answer_is_refused_and_nothing_is_written(template, tmp_path, answer):
    run = cookiecutter(template, tmp_path / "new", answer).ends(1)
    [line] = [line for line in run.output.splitlines() if line.startswith("Error:")]
    assert answer.partition("=")[0] in line and "must" in line
    assert not list(tmp_path.glob("new/*"))
    assert not (tmp_path / "outside").exists()


@pytest.mark.parametrize(
    ("name", "slug"),
    [
        ('3D "Café" & <Co\'s> \\ 🙂', "3d-cafe-co-s"),
        ("数字认别", "shu-zi-ren-bie"),
        ("!!!", "training-project"),
    ],
)
def test_ordinary_names_work(template, tmp_path, name, slug):
    cookiecutter(template, tmp_path / "new", f"project_name={name}").ends(0, "Next: open")
    folder = tmp_path / "new" / slug
    assert (folder / "README.md").read_text("utf-8").startswith(f"# {name}\n")
    assert tomli.loads((folder / "pyproject.toml").read_text("utf-8"))["project"]["name"] == slug
    assert Project(folder).configuration("Launcher").find("module").get("name") == slug


printable = st.characters(exclude_categories=["Cc", "Cs"], exclude_characters="\ufffe\uffff")
words = st.text(printable.filter(lambda c: c not in "=,"), min_size=1).map(str.strip).filter(bool)


@given(words, words, words, st.integers(1024, 65535))
def test_answers_stay_text_in_toml_and_xml(role, key, value, port):
    answers = {"role": role, "tags": f"{key}={value}", "debug_port": port, "project_slug": role}
    answers["sample"] = "mnist"

    def render(name):
        return jinja2.Template((TEMPLATE / name).read_text("utf-8")).render(cookiecutter=answers)

    table = tomli.loads(render("tfsm.toml"))
    assert (table["role"], table["tags"]) == (role, {key: value})
    server = ET.fromstring(render(".run/Debug Server.run.xml"))
    assert server.find(".//option[@name='PORT']").get("value") == str(port)
    assert ET.fromstring(render(".run/Launcher.run.xml")).find(".//module").get("name") == role


def test_a_zip_gives_the_same_project_and_python_files_are_untouched(template, generated, tmp_path):
    """As from Windows, and with no history, so its commit is not known."""
    folder = shutil.copytree(template, tmp_path / "template", ignore=shutil.ignore_patterns(".git"))
    for file in folder.glob("src/tfsm/commands/*.py"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    cookiecutter(shutil.make_archive(folder, "zip", tmp_path, folder.name), tmp_path / "new").ends(
        0
    )
    project, expected = Project(tmp_path / "new/mnist-debug"), contents(generated)
    del expected["tfsm/commit.txt"]
    assert contents(project.folder) == expected and len(expected) < 45
    for name in (name for name in expected if name.endswith(".py")):
        origin = SOURCE.parent if name == "tfsm/__main__.py" else TEMPLATE
        assert expected[name] == (origin / name).read_bytes()
    assert project.tfsm("--version").ends(0).output == f"tfsm {__version__}\n"
    project.use_script("print('RESULT')")
    project.tfsm("train", "--target", "process").ends(0, "RESULT")


def test_git_ignores_the_workspace_in_a_project_and_nothing_in_the_template(template, project):
    def ignored(folder):
        listing = [*GIT, "ls-files", "--cached", "--ignored", "--exclude-per-directory=.gitignore"]
        return subprocess.check_output(listing, cwd=folder, text=True).splitlines()

    commit_all(project.folder)
    assert ".idea/workspace.xml" in ignored(project.folder)
    assert not ignored(template)


def test_tfsm_toml_shows_every_setting_with_its_default(generated):
    table = tomli.loads((generated / "tfsm.toml").read_text("utf-8"))
    new = {"job_prefix": "mnist-debug", "channels": {"train": "data"}}
    del table["hyperparameters"]
    assert table | {"hyperparameters": {}, "sagemaker": {}} == settings.DEFAULTS | new


def test_tfsm_toml_is_written_from_the_declarations():
    assert (TEMPLATE / "tfsm.toml").read_text("utf-8") == settings_file.render(), "make settings"


def test_without_docker_it_warns_and_still_generates(template, tmp_path):
    run = cookiecutter(template, tmp_path / "new", env=os.environ | {"PATH": str(BIN)})
    run.ends(0, "Warning: Docker is not installed")
    assert run.output.splitlines()[-1].startswith("Next: open")
    assert (tmp_path / "new/mnist-debug/.venv/pyvenv.cfg").exists()
    assert not list(tmp_path.glob("new/*/tfsm/**/__pycache__"))  # cruft would not merge


def test_generating_over_a_project_loses_nothing(template, project):
    script = project.use_script("mine")
    cookiecutter(template, project.folder.parent, "--overwrite-if-exists").ends(1, "tfsm update")
    assert script.read_text() == "mine"


def test_a_teams_defaults_hold_with_no_input_and_replay(template, tmp_path):
    for options, defaults in (([], TEAM), (["--replay"], "")):
        cookiecutter(template, tmp_path / "new", *options, defaults=defaults).ends(0)
        project = Project(tmp_path / "new/mnist-debug")
        loaded = settings.load(project.folder)
        assert (loaded.image, project.port, loaded.role) == ("team/trainer:1.0", 5678, "Trainer")
        assert (loaded.region, loaded.tags) == ("eu-west-1", {"team": "vision", "stage": "dev"})
        shutil.rmtree(project.folder)


@pytest.mark.slow
def test_cruft_update_brings_the_tool_and_leaves_the_users_work(template, tmp_path):
    upstream = Project(shutil.copytree(template, tmp_path / "upstream"))

    cruft("create", "--no-input", upstream.folder, cwd=tmp_path, home=tmp_path)
    project = Project(tmp_path / "mnist-debug")
    project.set(instances=3)
    project.use_script("mine")
    project.write("data/README.md", "my data")
    project.edit(".run/Debug Server.run.xml", "4200", "4321")
    commit_all(project.folder, force=False)

    upstream.edit("src/tfsm/commands/cli.py", "Run and debug", "A newer template")
    for name in ("tfsm.toml", "training/mnist_tf2.py", "data/README.md"):
        with (upstream / TEMPLATE.name / name).open("a") as file:
            file.write("\n# A newer template\n")
    commit_all(upstream.folder)
    cruft("update", "--skip-apply-ask", cwd=project.folder, home=tmp_path)

    status = subprocess.check_output([*GIT, "status", "--porcelain"], cwd=project.folder, text=True)
    expected = [".cruft.json", "tfsm/commit.txt", "tfsm/delivered.json", "tfsm/tfsm.zip"]
    assert sorted(status.split()[1::2]) == expected
    project.tfsm("--help").ends(0, "A newer template")
