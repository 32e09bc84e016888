"""Generate a project's files in memory, as cookiecutter would write them."""

import html
import json
import shutil
import tempfile
import xml.etree.ElementTree as ET
from pathlib import Path
from typing import Any

from cookiecutter.config import get_user_config
from cookiecutter.exceptions import CookiecutterException
from cookiecutter.generate import generate_context, generate_files
from cookiecutter.prompt import prompt_for_config

from tfsm.common.errors import UsageError
from tfsm.hook.protocol.diagnostics import swallowed
from tfsm.project import delivered
from tfsm.scaffold.completion import FOLDER


def files(template: Path, project: Path, answers: dict[str, Any]) -> dict[str, bytes]:
    """The user's .cookiecutterrc gives the other answers."""
    with tempfile.TemporaryDirectory() as scratch:
        whole = Path(scratch, "template")
        no_caches = shutil.ignore_patterns("__pycache__", ".venv")
        shutil.copytree(template / FOLDER, whole / FOLDER, ignore=no_caches)
        try:
            defaults = get_user_config()["default_context"]
            given = answers | {"project_slug": "new"}
            context = generate_context(str(template / "cookiecutter.json"), defaults, given)
            del context["cookiecutter"]["_extensions"]  # only the hooks need them
            context["cookiecutter"].update(prompt_for_config(context, no_input=True))
            folder = generate_files(whole, context, Path(scratch, "new"), accept_hooks=False)
        except (CookiecutterException, ValueError) as error:
            raise UsageError(f"{error} Check your .cookiecutterrc.") from None
        found = delivered.read_folder(Path(folder))
    module = f'<module name="{html.escape(_module_name(project))}"'.encode()
    for name in (name for name in found if name.startswith(".run/")):
        found[name] = delivered.ANSWERS.sub(lambda _: module, found[name])
    return found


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
