"""Hatchling's build hook: put beside tfsm/ what `init` and `update` need of the template."""

import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

sys.path.insert(0, str(Path(__file__).parents[1] / "src"))

from tfsm.scaffold import home  # noqa: E402

NOT_NEEDED = ("data", "tests", "training", ".venv", ".tfsm", "__pycache__")


class Template(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root, self.scratch = Path(self.root), tempfile.TemporaryDirectory()
        files = {}
        if commit := home.commit(root):
            files[Path(self.scratch.name, home.COMMIT)] = home.COMMIT
            Path(self.scratch.name, home.COMMIT).write_text(commit, encoding="ascii")
        if self.target_name == "wheel":
            parts = [each for each in root.glob("*project_slug*/*") if each.name not in NOT_NEEDED]
            parts += [root / "cookiecutter.json", root / "hooks/earlier_files.json"]
            files |= {part: part.relative_to(root).as_posix() for part in parts}
            files = {file: f"tfsm_template/{name}" for file, name in files.items()}
        build_data["force_include"].update({str(file): name for file, name in files.items()})

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
