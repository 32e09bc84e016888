"""Add the tool, leave an empty .venv for the IDE, check Docker, and name the next step.

Nothing here may fail: cookiecutter would delete the project.
"""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

ANSWERS: dict[str, Any] = json.loads(r"""{{ cookiecutter | tojson }}""")
TEMPLATE = Path(*json.loads(r"""{{ [template_folder()] | tojson }}"""))
PROJECT = Path.cwd()

sys.dont_write_bytecode = True
sys.path.insert(0, str(TEMPLATE / "src"))

from tfsm.common.errors import TfsmError  # noqa: E402
from tfsm.docker import checks  # noqa: E402
from tfsm.project import delivered, environments  # noqa: E402
from tfsm.scaffold import completion, home, writing  # noqa: E402


def add_the_tool() -> None:
    rendered = delivered.read_folder(PROJECT, like=TEMPLATE / completion.FOLDER)
    files = completion.completed(rendered, home.commit(TEMPLATE), ANSWERS["sample"])
    writing.write(PROJECT, files)
    writing.remove(PROJECT, rendered.keys() - files.keys())


def note_the_origin() -> None:
    """cruft gives no `_repo_dir`, and keeps the template's address itself."""
    if "_repo_dir" in ANSWERS and not (given := ANSWERS["_template"]).endswith(".zip"):
        home.ORIGIN.parent.mkdir(exist_ok=True)
        origin = given if ":" in given[2:] else str(TEMPLATE.resolve())
        home.ORIGIN.write_text(origin, encoding="utf-8", errors="replace")


def prepare_the_editor() -> None:
    """PyCharm takes a .venv by itself, and any editor resolves imports along its paths."""
    environment = environments.Environment(PROJECT, ".venv", [])
    if not environment.folder.exists():
        environment.create()
        for packages in environment.site_folders():
            source = os.path.relpath(PROJECT / "training", packages)
            (packages / "training.pth").write_text(f"{source}\n", encoding="ascii")
            (packages / environments.SOURCES_FILE).touch()


sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
add_the_tool()
note_the_origin()
with suppress(TfsmError, OSError):  # the user then picks any Python
    prepare_the_editor()
for check in checks.run_all(timeout=3):
    if check.fix:
        print(f"Warning: {check.finding} {check.fix}")
script = "mnist_tf2.py" if ANSWERS["sample"] == "mnist" else "train.py"
print(
    f"Next: open {PROJECT} in PyCharm or VS Code, "
    f"set a breakpoint in training/{script} and click Debug."
)
