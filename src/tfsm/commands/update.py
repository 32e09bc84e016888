"""Bring a project's copy of the tool up to date."""

import difflib
import json
import re
import sys
import zipfile
from pathlib import Path

from tfsm import __version__
from tfsm.common.errors import TfsmError, UsageError
from tfsm.hook.protocol.console import confirm, say
from tfsm.hook.protocol.diagnostics import swallowed
from tfsm.project import delivered, settings
from tfsm.scaffold import home, old_copy, old_settings, renewal, writing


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

    copies = old_copy.back_up(project, plan.changed)
    _retire_settings(project)
    # The list comes last, so an update that is cut off can be repeated.
    writing.write(project, {n: new for n, new in plan.files.items() if n != delivered.LIST})
    writing.remove(project, plan.obsolete)
    writing.write(project, plan.files | cruft)
    if plan.changed:
        say(f"Your versions of {', '.join(plan.changed)} are in {copies}")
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

    text = ""
    with swallowed("read the project's version", OSError, zipfile.BadZipFile):
        text = zipfile.Path(project / delivered.ARCHIVE, "tfsm/__init__.py").read_text("utf-8")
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
    if name == delivered.ARCHIVE:
        say(f"{name} is not the one that was delivered.")
        return
    texts = (each.decode(errors="replace") for each in ((project / name).read_bytes(), new))
    yours, ours = (text.splitlines() for text in texts)
    lines = difflib.unified_diff(yours, ours, f"{name} (yours)", f"{name} (new)", n=1, lineterm="")
    print(*lines, sep="\n", file=sys.stderr)


def _cruft_file(project: Path, template: Path) -> dict[str, bytes]:
    """So that `cruft update` goes on from here."""
    state, commit = home.cruft_state(project), home.commit(template).removesuffix("-dirty")
    if state and not commit:
        say(f"This tfsm was built without git, so {home.CRUFT} keeps its commit. See `cruft link`.")
    if not (state and commit) or state.get("commit") == commit:
        return {}
    text = json.dumps(state | {"commit": commit}, ensure_ascii=False, indent=2)
    return {home.CRUFT: f"{text}\n".encode()}
