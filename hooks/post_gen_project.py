"""Leave an empty .venv for the IDE to find, check Docker, and name the next step.

Nothing here may fail: cookiecutter would delete the project.
"""

import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

sys.dont_write_bytecode = True  # cruft would take the caches for changes to the template
sys.path.insert(0, str(Path.cwd()))

from tfsm.engine import checks  # noqa: E402
from tfsm.project import bootstrap  # noqa: E402


def create_empty_environment() -> None:
    """Cookiecutter's own Python may be one that TensorFlow does not support."""
    python: str | None = sys.executable
    if sys.version_info[:2] not in bootstrap.PYTHONS:
        others = (shutil.which(f"python3.{minor}") for _, minor in reversed(bootstrap.PYTHONS))
        python = next(filter(None, others), None)
    if python:
        with suppress(OSError):  # the first run creates it, or says why it cannot
            subprocess.run([python, "-m", "venv", "--without-pip", ".venv"], capture_output=True)


sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
create_empty_environment()
for check in checks.run_all(timeout=3):
    if check.fix:
        print(f"Warning: {check.finding} {check.fix}")
print(
    f"Next: open {Path.cwd()} in PyCharm or VS Code, "
    "set a breakpoint in training/mnist_tf2.py and click Debug."
)
