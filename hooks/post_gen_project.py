"""Note what was delivered, leave an empty .venv for the IDE, check Docker, name the next step.

Nothing here may fail: cookiecutter would delete the project.
"""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

sys.dont_write_bytecode = True  # cruft would take the caches for changes to the template
sys.path.insert(0, str(Path.cwd()))

from tfsm.common.errors import TfsmError  # noqa: E402
from tfsm.engine import checks  # noqa: E402
from tfsm.project import environments  # noqa: E402
from tfsm.scaffold import delivered, home  # noqa: E402

ANSWERS: dict[str, Any] = json.loads(r"""{{ cookiecutter | tojson }}""")


def note_the_delivery() -> None:
    """cruft gives no `_repo_dir`, and keeps the template's address itself."""
    template = Path(os.environ.get("PWD", ""), ANSWERS.get("_repo_dir", ""))
    is_known = "_repo_dir" in ANSWERS and (template / delivered.FOLDER).is_dir()
    files = delivered.read_folder(Path.cwd(), template / delivered.FOLDER if is_known else None)
    Path(delivered.LIST).write_bytes(delivered.listing(files))
    if is_known and not (given := ANSWERS["_template"]).endswith(".zip"):
        home.ORIGIN.parent.mkdir(exist_ok=True)
        origin = given if ":" in given[2:] else str(template.resolve())
        home.ORIGIN.write_text(origin, encoding="utf-8", errors="replace")


sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
note_the_delivery()
with suppress(TfsmError, OSError):  # the first run creates it, or says why it cannot
    environments.of(Path.cwd()).create()
for check in checks.run_all(timeout=3):
    if check.fix:
        print(f"Warning: {check.finding} {check.fix}")
print(
    f"Next: open {Path.cwd()} in PyCharm or VS Code, "
    "set a breakpoint in training/mnist_tf2.py and click Debug."
)
