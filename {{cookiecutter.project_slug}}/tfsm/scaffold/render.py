"""Generate a project's files in memory, as cookiecutter would write them."""

import html
import json
import shutil
import subprocess
import tempfile
import xml.etree.ElementTree as ET
from pathlib import Path
from typing import Any

from cookiecutter.config import get_user_config
from cookiecutter.exceptions import CookiecutterException
from cookiecutter.generate import generate_context, generate_files
from cookiecutter.prompt import prompt_for_config

from tfsm.common import PACKAGE
from tfsm.common.errors import UsageError
from tfsm.hook.protocol.diagnostics import swallowed
from tfsm.scaffold import delivered
from tfsm.scaffold.delivered import FOLDER

IN_ANY_REPOSITORY = ("tfsm", ".run", ".vscode/launch.json", ".vscode/extensions.json")
OF_THE_SAMPLE = ".run/Tests.run.xml"


def files(template: Path, project: Path, answers: dict[str, Any]) -> dict[str, bytes]:
    """The user's .cookiecutterrc gives the other answers."""
    with tempfile.TemporaryDirectory() as scratch:
        whole = Path(scratch, "template")
        no_caches = shutil.ignore_patterns("__pycache__", ".venv")
        shutil.copytree(template / FOLDER, whole / FOLDER, ignore=no_caches)
        shutil.copytree(PACKAGE, whole / FOLDER / "tfsm", ignore=no_caches, dirs_exist_ok=True)
        try:
            defaults = get_user_config()["default_context"]
            given = answers | {"project_slug": "new"}
            context = generate_context(str(template / "cookiecutter.json"), defaults, given)
            context["cookiecutter"].update(prompt_for_config(context, no_input=True))
            folder = generate_files(whole, context, Path(scratch, "new"), accept_hooks=False)
        except (CookiecutterException, ValueError) as error:
            raise UsageError(f"{error} Check your .cookiecutterrc.") from None
        found = delivered.read_folder(Path(folder))
    module = f'<module name="{html.escape(_module_name(project))}"'.encode()
    for name in (name for name in found if name.startswith(".run/")):
        found[name] = delivered.ANSWERS.sub(lambda _: module, found[name])
    return found | {delivered.LIST: delivered.listing(found)}


def for_a_repository(generated: dict[str, bytes]) -> dict[str, bytes]:
    """Without the sample, and without what the team has its own of."""
    return {
        name: content
        for name, content in generated.items()
        if delivered.is_among(name, IN_ANY_REPOSITORY) and name != OF_THE_SAMPLE
    }


def _module_name(project: Path) -> str:
    """PyCharm's name for the project, without which a run configuration has no interpreter."""
    with swallowed("read the module's name", OSError, ET.ParseError):
        for module in ET.parse(project / ".run/Launcher.run.xml").iter("module"):
            if name := module.get("name"):
                return name
    modules = sorted(file.stem for file in project.glob(".idea/*.iml"))
    return project.name if project.name in modules or not modules else modules[0]


def earlier_files(template: Path) -> dict[str, dict[str, list[str]]]:
    """The fingerprints from the time before projects had a list of their own."""
    return dict(json.loads((template / "hooks/earlier_files.json").read_bytes()))


def commit(template: Path) -> str:
    """Empty if that is not known."""
    if (template / "COMMIT").is_file():
        return (template / "COMMIT").read_text(encoding="ascii").strip()
    if not (template / ".git").exists():
        return ""
    return subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=template, text=True).strip()
