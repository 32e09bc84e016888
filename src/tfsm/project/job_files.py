"""Which files of the source folder, or of a library, a job gets: those that git would track."""

import fnmatch
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from tfsm.hook.protocol.console import say_once
from tfsm.project import credential_files, ignore_rules, outputs, tree
from tfsm.project.ignore_rules import Rule
from tfsm.project.schema import Settings

OF_TOOLS = re.compile(
    r"\.(git|hg|svn|dvc|idea|run|vscode|tfsm|venv|tox|nox|pixi|ipynb_checkpoints|DS_Store)"
    r"|\.(mypy|pytest|ruff)_cache|__pycache__|node_modules"
)


@dataclass
class Selection:
    """Both by their paths from the folder, with /. Links are followed."""

    files: dict[str, Path] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)  # only the topmost: a folder stands for all


def of(folder: Path, settings: Settings) -> Selection:
    return _Walk(folder, settings).selection()


def is_a_tools(path: Path) -> bool:
    """An environment, a cache or the like."""
    return bool(OF_TOOLS.fullmatch(path.name)) or tree.is_environment(path)


class _Walk:
    def __init__(self, folder: Path, settings: Settings) -> None:
        self._folder, self._root = folder, folder.resolve()
        self._project = project = settings.project.resolve()
        channels = [Path(c) for c in settings.channels.values() if not c.startswith("s3://")]
        others = [project / "tfsm", project / "tfsm-backup", settings.checkpoints]
        self._ours = {path.resolve() for path in others if path}
        self._channels = [
            c for c in map(Path.resolve, channels) if not self._root.is_relative_to(c)
        ]
        # What the settings name is wanted, whatever git says of it.
        self._named = {
            self._root / path.relative_to(folder)
            for path in (folder, settings.script, *settings.libraries)
            if path.is_relative_to(folder)
        }
        self._kept: set[Path] = set()  # although ignored, with the folders on the way to them
        self._keep(list(self._named))
        self._patterns = [text.replace("\\", "/").removeprefix("./") for text in settings.include]
        self._bases = [self._root, project]
        self._include = [r for b in self._bases for r in ignore_rules.parse(self._patterns, b)]

    def selection(self) -> Selection:
        root, rules = self._root, []
        top = next((f for f in (root, *root.parents) if os.path.exists(f / ".git")), None)
        if top and top != root:
            rules = ignore_rules.of_repository(top)
            self._keep(ignore_rules.tracked_anyway(root))
        top = top or (self._project if root.is_relative_to(self._project) else root)
        is_included = False
        for above in reversed([f for f in root.parents if f.is_relative_to(top)]):
            rules += ignore_rules.in_folder(above)
            is_included |= bool(ignore_rules.verdict(self._include, above, True))
        is_included |= bool(ignore_rules.verdict(self._include, root, True))
        return self._walk(root, rules, False, is_included, frozenset([root]))

    def _walk(
        self, folder: Path, rules: list[Rule], ignored: bool, included: bool, above: frozenset[Path]
    ) -> Selection:
        if os.path.exists(folder / ".git"):
            rules = ignore_rules.of_repository(folder)
            self._keep([] if ignored else ignore_rules.tracked_anyway(folder))
        elif folder in self._named and ignore_rules.verdict(rules, folder, True):
            rules = [rule for rule in rules if not rule.matches(folder.as_posix(), True)]
        rules = rules + ignore_rules.in_folder(folder)
        found = Selection()
        for path in sorted(folder.iterdir()):
            name, is_folder = path.relative_to(self._root).as_posix(), os.path.isdir(path)
            is_ignored = path not in self._named and (
                ignored or bool(ignore_rules.verdict(rules, path, is_folder))
            )
            asked = ignore_rules.verdict(self._include, path, is_folder)
            is_included = included if asked is None else asked
            is_wanted = not is_ignored or is_included or path in self._kept
            is_wanted = is_wanted or (is_folder and self._may_include_from(path))
            if not is_wanted or self._is_barred(path, is_folder, bool(asked)):
                found.left_out.append(name)
            elif os.path.isfile(path):
                found.files[name] = self._folder / name
            elif is_folder and (real := path.resolve()) not in above and os.access(path, os.R_OK):
                inner = self._walk(path, rules, is_ignored, is_included, above | {real})
                found.files |= inner.files
                found.left_out += inner.left_out if inner.files else [name]
            else:
                found.left_out.append(name)
        return found

    def _is_barred(self, path: Path, is_folder: bool, is_asked_for: bool) -> bool:
        if credential_files.is_one(path):
            if is_asked_for:
                say_once(f"include: {path} holds credentials, so no job gets it. Use [secrets].")
            return True
        if any(named.is_relative_to(path) for named in self._named):
            return False
        real = Path(os.path.realpath(path)) if is_folder else path
        if any(map(real.is_relative_to, self._channels)):
            # A package called data/ may hold both the data and the code that loads it.
            return not os.path.isfile(path / "__init__.py") if is_folder else path.suffix != ".py"
        is_a_run = path.parent == self._project / "output" and outputs.NAME.fullmatch(path.name)
        return bool(is_a_run) or real in self._ours or is_a_tools(path)

    def _may_include_from(self, folder: Path) -> bool:
        """An ignored folder may be huge, so it is entered only where a pattern can lead into it."""
        places = [folder.relative_to(b).parts for b in self._bases if folder.is_relative_to(b)]
        for pattern in self._patterns:
            if "/" not in pattern.rstrip("/"):
                return True
            start = pattern.strip("/").partition("**")[0].split("/")
            start = start[:-1] if "**" in pattern else start
            if any(all(map(fnmatch.fnmatchcase, place, start)) for place in places):
                return True
        return False

    def _keep(self, paths: list[Path]) -> None:
        self._kept.update(each for path in paths for each in (path, *path.parents))
