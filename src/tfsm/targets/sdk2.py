"""Tell a script that was written for SDK 2's estimator, and spell its arguments that way."""

import os
import re
from pathlib import Path
from typing import Any

from tfsm.project.hyperparameters import Value
from tfsm.project.schema import Settings

MODEL_DIR = re.compile(r"""["']--model_dir["']|DEFINE_string\(\s*["']model_dir""")
VARIABLES = re.compile(
    r"SM_(FRAMEWORK_|MODULE_|USER_|OUTPUT_INTERMEDIATE_DIR|IS_HETERO)"
    r"""|["'](is_master|master_hostname|additional_framework_parameters)["']"""
)


def fields(settings: Settings) -> dict[str, Any]:
    """Those of the job."""
    code = _code(settings.script) if settings.sdk2 != "no" else ""
    takes_model_dir = settings.sdk2 == "yes" or bool(MODEL_DIR.search(code))
    applies = takes_model_dir or bool(VARIABLES.search(code))
    spellings = {}
    for name, value in settings.hyperparameters.items():
        plain, words = [f"--{name}", value], list(getattr(value, "words", ()))
        if applies and words in ([], plain):
            is_short = len(name) == 1 and not re.search(f"""["']--{re.escape(name)}["']""", code)
            text = value.for_sdk2 if isinstance(value, Value) else None
            words = [f"-{name}" if is_short else f"--{name}", value if text is None else text]
        if words not in ([], plain):
            spellings[name] = words
    return {"sdk2": takes_model_dir, "sdk2_variables": applies, "spellings": spellings}


def _code(script: Path) -> str:
    """With the modules of the user's that it imports."""
    text = script.read_text(encoding="utf-8", errors="replace")
    for statement in re.findall(r"(?m)^\s*(?:from|import)\s+(.*)", text):
        names = [name.replace(".", "/") for name in re.findall(r"\w[\w.]*", statement)]
        for name in names + [f"{names[0]}/{name}" for name in names[1:]]:
            if os.path.isfile(module := script.parent / f"{name}.py"):
                text += module.read_text(encoding="utf-8", errors="replace")
    return text
