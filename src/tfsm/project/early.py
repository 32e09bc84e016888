"""A look at one setting before anything is installed, even the reader of tfsm.toml."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfsm.common import STATE
from tfsm.hook.protocol.options import LOCAL_VERBS


def runs_here(project: Path, flags: Mapping[str, Any]) -> bool:
    """Whether the command takes the script's environment, for TensorFlow or TensorBoard."""
    if flags["command"] == "status":  # either environment will do, and the SDK is large
        return not (project / STATE / "venv").is_dir()
    is_local = flags["command"] in (*LOCAL_VERBS, "doctor")
    return (
        flags["command"] == "tensorboard"
        or is_local
        and setting("target", project, flags) == "process"
    )


def setting(name: str, project: Path, flags: Mapping[str, Any]) -> str:
    """For one whose value is a word. Empty if it is not set, or cannot be read."""
    file = project / "tfsm.toml"
    text = file.read_text(encoding="utf-8-sig", errors="replace") if file.is_file() else ""
    above_tables = re.split(r"(?m)^\s*\[\w", text)[0]
    written = re.search(rf"""(?m)^\s*{name}\s*=\s*["']([\w.]*)""", above_tables)
    given = flags.get(name) or os.environ.get(f"TFSM_{name.upper()}")
    return str(given or (written[1] if written else "")).lower()
