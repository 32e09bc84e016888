"""Hatchling's build hook: put beside tfsm/ what `init` and `update` need of the template."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

NOT_NEEDED = ("tfsm", "data", "tests", "training", ".venv", ".tfsm", "__pycache__")


class Template(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root, self.scratch = Path(self.root), tempfile.TemporaryDirectory()
        commit = root / "COMMIT"  # for .cruft.json. A source archive has this file, and no git
        if (root / ".git").exists():
            commit = Path(self.scratch.name, "COMMIT")
            commit.write_bytes(subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=root))
        files = {commit: "COMMIT"} if commit.exists() else {}
        if self.target_name == "wheel":
            parts = [each for each in root.glob("*project_slug*/*") if each.name not in NOT_NEEDED]
            parts += [root / "cookiecutter.json", root / "hooks/earlier_files.json"]
            files |= {part: part.relative_to(root).as_posix() for part in parts}
            files = {file: f"tfsm_template/{name}" for file, name in files.items()}
        build_data["force_include"].update({str(file): name for file, name in files.items()})

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
