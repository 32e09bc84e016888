"""Bring a project's copy of the tool up to date."""

import difflib
import json
import re
import shutil
import sys
import time
from pathlib import Path

from tfsm import __version__
from tfsm.common.errors import TfsmError, UsageError
from tfsm.hook.protocol.console import confirm, say
from tfsm.project import settings
from tfsm.scaffold import home, old_settings, render, renewal, writing

BACKUP = "tfsm-backup"


def run(project: Path, template: Path, agreed: bool) -> int:
    if not (project / settings.FILE).is_file():
        raise UsageError(f"There is no {settings.FILE} here or above. `tfsm init` adds the tool.")
    _refuse_downgrade(project)
    plan, cruft = renewal.plan(project, template), _cruft_file(project, template)
    for name in plan.changed:
        _show(project, name, plan.files.get(name))
    question = f"Replace {', '.join(plan.changed)}? A copy of yours is kept."
    if plan.changed and not (agreed or confirm(question)):
        raise TfsmError("Nothing was changed, as tfsm/ works only whole. Answer y, or pass --yes.")

    copies = f"{BACKUP}/{time.strftime('%Y%m%d-%H%M%S')}"
    writing.write(project, {f"{copies}/{n}": (project / n).read_bytes() for n in plan.changed})
    _remove(project, plan.obsolete)
    _retire_settings(project)
    writing.write(project, plan.files | cruft)
    if plan.changed:
        say(f"Your versions are in {copies}/")
    for name in plan.kept:
        say(f"Kept {name}, which you have changed. The template has a newer one:")
        _show(project, name, plan.kept[name])
    if plan.files or plan.obsolete:
        say(
            f"Updated to tfsm {__version__}: {len(plan.files)} files written, "
            f"{len(plan.obsolete)} removed."
        )
    else:
        say(f"tfsm {__version__} is up to date.")
    return 0


def _refuse_downgrade(project: Path) -> None:
    def numbers(version: str) -> list[int]:
        return [int(number) for number in re.findall(r"\d+", version)[:3]]

    file = project / "tfsm/__init__.py"
    text = file.read_text(encoding="utf-8", errors="replace") if file.is_file() else ""
    theirs = re.search(r"""(?m)^__version__\s*=\s*["'](.+?)["']""", text)
    if theirs and numbers(theirs[1]) > numbers(__version__):
        raise UsageError(
            f"This project has tfsm {theirs[1]}, and this update would downgrade it to the older "
            f"{__version__}. Nothing was changed. `python tfsm update` fetches the newest, and "
            "--from names another place."
        )


def _retire_settings(project: Path) -> None:
    old = (project / settings.FILE).read_bytes()
    if (new := old_settings.retired(old)) != old:
        writing.write(project, {settings.FILE: new})
        say(
            f"{settings.FILE}: each run now starts with empty checkpoints of its own. The files in "
            'checkpoints/ stay, and checkpoints = "checkpoints" shares that folder again.'
        )


def _show(project: Path, name: str, new: bytes | None) -> None:
    if new is None:
        say(f"You have changed {name}, and the new version has no such file.")
        return
    texts = (each.decode(errors="replace") for each in ((project / name).read_bytes(), new))
    yours, ours = (text.splitlines() for text in texts)
    lines = difflib.unified_diff(yours, ours, f"{name} (yours)", f"{name} (new)", n=1, lineterm="")
    print(*lines, sep="\n", file=sys.stderr)


def _remove(project: Path, names: list[str]) -> None:
    """A folder that is left would hide a module of its name."""
    for file in (project / name for name in names):
        file.unlink()
        for folder in file.parents:
            if folder == project or {path.name for path in folder.iterdir()} - {"__pycache__"}:
                break
            shutil.rmtree(folder)


def _cruft_file(project: Path, template: Path) -> dict[str, bytes]:
    """So that `cruft update` goes on from here."""
    state, commit = home.cruft_state(project), render.commit(template)
    if state and not commit:
        say(f"This tfsm was built without git, so {home.CRUFT} keeps its commit. See `cruft link`.")
    if not (state and commit) or state.get("commit") == commit:
        return {}
    text = json.dumps(state | {"commit": commit}, ensure_ascii=False, indent=2)
    return {home.CRUFT: f"{text}\n".encode()}
