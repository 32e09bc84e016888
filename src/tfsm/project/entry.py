"""Find the entry script, which `script` names as a file or as a module."""

import ast
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from tfsm.hook.protocol.diagnostics import swallowed
from tfsm.hook.protocol.job import SRC
from tfsm.project.schema import Settings


def is_script(file: Path) -> bool:
    """A container's own program, `train`, has no suffix."""
    return os.path.isfile(file) and (
        file.suffix == ".py" or not file.suffix and bool(parse(file).body)
    )


def file_of(module: str, source: Path, libraries: Sequence[Path]) -> Path | None:
    """Where `python -m` would find it. The source folder may itself be the package."""
    parts = module.split(".")
    if not all(part.isidentifier() for part in parts):
        return None
    places = [root.joinpath(*parts) for root in (source, source / SRC, *libraries)]
    places += [f.joinpath(*parts[1:]) for f in (source, *libraries) if f.name == parts[0]]
    files = (f for place in places for f in (place / "__main__.py", Path(f"{place}.py")))
    return next(filter(os.path.isfile, files), None)


def name_of(script: Path, source: Path) -> str:
    """With the packages that it is in. A package needs no __init__.py."""
    parts = script.relative_to(source).with_suffix("").parts
    folders = [source.joinpath(*parts[:depth]) for depth in range(len(parts))]
    first = next((n for n, f in enumerate(folders) if (f / "__init__.py").is_file()), None)
    if first is None:
        first = min(2 if parts[0] == SRC else 1, len(folders) - 1)
    if first == 0 and len(parts) > 1 and not source.name.isidentifier():
        first = 1
    return ".".join([*(folder.name for folder in folders[first:]), parts[-1]])


def needs_package(script: Path) -> bool:
    """As a plain script it would fail at a relative import."""
    return any(isinstance(node, ast.ImportFrom) and node.level for node in _untried(parse(script)))


def parse(file: Path) -> ast.Module:
    """Empty if it is broken: the run itself shows that best."""
    with swallowed("parse a script", OSError, SyntaxError, ValueError, RecursionError):
        return ast.parse(file.read_bytes())
    return ast.Module([], [])


def imported(node: ast.AST) -> list[str]:
    """A relative import starts with its dots."""
    if isinstance(node, ast.Import):
        return [each.name for each in node.names]
    if isinstance(node, ast.ImportFrom):
        start = "." * node.level + (f"{node.module}." if node.module else "")
        return [start + each.name for each in node.names]
    return []


def modules(settings: Settings) -> Iterator[tuple[Path, ast.Module]]:
    """The script, and all of the user's that it imports. Another script's needs do not count."""
    roots = [settings.script.parent, settings.source, settings.source / SRC]
    roots += [folder for library in settings.libraries for folder in (library, library.parent)]
    files = [settings.script]
    for file in files:  # which grows
        yield file, (tree := parse(file))
        for name in (name for node in ast.walk(tree) for name in imported(node)):
            dots, parts = len(name) - len(name.lstrip(".")), name.lstrip(".").split(".")
            for root in list(file.parents)[dots - 1 : dots] if dots else roots:
                for path in (root.joinpath(*parts[: n + 1]) for n in range(len(parts))):
                    spellings = (Path(f"{path}.py"), path / "__init__.py")
                    files += [f for f in spellings if os.path.isfile(f) and f not in files]


def _untried(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, (ast.Try, ast.expr)):
            yield child
            yield from _untried(child)
