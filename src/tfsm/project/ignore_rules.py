"""Git's rules for ignoring files. They are read here, as there may be no repository and no git."""

import json
import os
import re
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from tfsm.hook.protocol.diagnostics import swallowed


@dataclass(frozen=True)
class Rule:
    base: str  # the folder that the pattern starts at, ending in /
    regex: re.Pattern[str]
    is_negated: bool
    only_folders: bool

    def matches(self, path: str, is_folder: bool) -> bool:
        if not path.startswith(self.base) or (self.only_folders and not is_folder):
            return False
        found = self.regex.search(path[len(self.base) :])
        # With a group, pathspec marks a match of a folder above. Those are judged on the way down.
        return bool(found and not found.lastgroup)


def parse(lines: Iterable[str], base: Path) -> list[Rule]:
    rules = []
    for line in lines:
        only_folders = line.rstrip().endswith("/")
        with swallowed("read a pattern, which git passes over too", ValueError, re.error):
            text = line.rstrip().removesuffix("/") if only_folders else line
            for pattern in GitIgnoreSpec.from_lines([text]).patterns:
                if pattern.regex:
                    start = base.as_posix().rstrip("/") + "/"
                    rules.append(Rule(start, pattern.regex, not pattern.include, only_folders))
    return rules


def verdict(rules: list[Rule], path: Path, is_folder: bool) -> bool | None:
    """That of the last rule that matches, if any does."""
    text = path.as_posix()
    return next((not r.is_negated for r in reversed(rules) if r.matches(text, is_folder)), None)


def in_folder(folder: Path) -> list[Rule]:
    return _read(folder / ".gitignore", folder)


def of_repository(top: Path) -> list[Rule]:
    """The user's own for all repositories, and those of this clone."""
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))
    users = _git(top, "config", "--path", "core.excludesFile").strip() or settings / "git/ignore"
    clones = _git(top, "rev-parse", "--git-path", "info/exclude").strip() or ".git/info/exclude"
    return _read(top / users, top) + _read(top / clones, top)


def tracked_anyway(folder: Path) -> list[Path]:
    """The files that were added to git although a rule ignores them."""
    listed = _git(folder, "ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
    return [folder / name for name in listed.split("\0") if name]


def _read(file: Path, base: Path) -> list[Rule]:
    if not os.path.isfile(file):
        return []
    content = file.read_bytes()
    text = content.decode(json.detect_encoding(content), "replace")  # PowerShell writes UTF-16
    return parse(map(os.fsdecode, text.encode().splitlines()), base)  # as names are spelled here


def _git(folder: Path, *arguments: str) -> str:
    with swallowed("ask git", OSError):
        done = subprocess.run(
            ["git", *arguments], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True
        )
        return os.fsdecode(done.stdout)
    return ""
