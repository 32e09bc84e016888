"""Add to three files of the user's. Every byte that is there stays."""

import json
import re
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path

from tfsm.common.errors import UsageError
from tfsm.common.text import read_text

GITIGNORE, LAUNCH, WORKSPACE = ".gitignore", ".vscode/launch.json", ".idea/workspace.xml"
STRING = r'"(?:[^"\\\n]|\\.)*"'
SELECTED = 'selected="Compound.Debug"'


def gitignore(project: Path, lines: Sequence[str]) -> bytes:
    def add(text: str) -> tuple[int, int, str]:
        present = {line.strip() for line in text.splitlines()}
        missing = "".join(f"{line}\n" for line in lines if line not in present)
        gap = "\n" * (bool(text) + (text[-1:] not in "\n"))
        return len(text), len(text), missing and f"{gap}# tfsm\n{missing}"

    return _spliced(project / GITIGNORE, add)


def launch(project: Path, ours: bytes) -> bytes:
    """Ours come first, so F5 starts Debug. VS Code allows comments and trailing commas."""

    def add(text: str) -> tuple[int, int, str]:
        plain = _blanked(_blanked(text, r"//[^\n]*|/\*[\s\S]*?\*/"), r",(?=\s*[\]}])")
        if not plain.strip():
            return len(text), len(text), "\n" * bool(text) + ours.decode()
        if "tfsm/__main__.py" in plain:
            return 0, 0, ""
        try:
            table = json.loads(plain)
            taken = [each.get("name") for each in table.get("configurations", [])]
        except (ValueError, TypeError, AttributeError) as error:
            raise UsageError(f"Cannot add to {LAUNCH} ({error}). Fix it and try again.") from None
        added = json.loads(ours)["configurations"]
        for each in added:
            each["name"] += " (tfsm)" * (each["name"] in taken)
        rows = ",\n".join(textwrap.indent(json.dumps(each, indent=2), "    ") for each in added)
        if "configurations" in table:
            start = _start_of("configurations", plain) + 1
            return start, start, f"\n{rows}" + "," * bool(taken)
        start = plain.index("{") + 1
        return start, start, f'\n  "configurations": [\n{rows}\n  ]' + "," * bool(table)

    return _spliced(project / LAUNCH, add)


def workspace(project: Path, ours: bytes) -> bytes:
    def select(text: str) -> tuple[int, int, str]:
        if found := re.search(r'<component name="RunManager"( selected="[^"]*")?', text):
            return *found.span(), f'<component name="RunManager" {SELECTED}'
        if (end := text.rfind("</project>")) >= 0:
            return end, end, f'  <component name="RunManager" {SELECTED} />\n'
        return (0, 0, "") if text.strip() else (0, len(text), ours.decode())

    return _spliced(project / WORKSPACE, select)


def _spliced(file: Path, edit: Callable[[str], tuple[int, int, str]]) -> bytes:
    """`edit` gives a start, an end and the text for between them."""
    if file.exists():
        read_text(file)  # for its refusals: it drops the BOM and the CRs, which must stay
    whole = file.read_bytes().decode() if file.exists() else ""
    text = whole.removeprefix("\ufeff")
    start, end, added = edit(text)
    added = added.replace("\n", "\r\n" if "\r\n" in text else "\n")
    return (whole.removesuffix(text) + text[:start] + added + text[end:]).encode()


def _start_of(name: str, text: str) -> int:
    """Of that value in a JSON object. A compound has a key of the same name further in."""
    decoder, end, key, start = json.JSONDecoder(), 0, None, 0
    while key != name:
        key, end = decoder.raw_decode(text, text.index('"', end))
        start = len(text) - len(text[text.index(":", end) + 1 :].lstrip())
        end = decoder.raw_decode(text, start)[1]
    return start


def _blanked(text: str, pattern: str) -> str:
    """Outside strings, and with all else in its place."""
    return re.sub(f"({STRING})|{pattern}", lambda found: found[1] or " " * len(found[0]), text)
