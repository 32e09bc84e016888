"""Find a repository's entry script, source folder, requirements and data."""

import ast
import functools
import itertools
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from tfsm.hook.protocol.diagnostics import swallowed
from tfsm.hook.protocol.job import SRC
from tfsm.project import entry, pyproject, requirements, tree

LARGEST_FILE = 2**21  # bytes
# In a launcher for the SageMaker SDK. A notebook escapes the quotes.
ARGUMENT = r"""\b{}\s*=\s*\\?["']([^"'\\\n]+)"""
ENTRY, SOURCE_DIR = ARGUMENT.format("entry_(?:point|script)"), ARGUMENT.format("source_dir")
POINTS_FOR_TEXT = {
    r"SM_(MODEL_DIR|CHANNEL_|OUTPUT_|HPS|HOSTS|TRAINING_ENV)|/opt/ml/(input|model)": 4,
    r"\.fit(_generator)?\(|GradientTape|train_on_batch|\.minimize\(|train_and_evaluate": 4,
    r"(?m)^\s*(import|from) (tensorflow|keras|tf_keras)": 2,
    r"(?m)^\s*(import|from) (argparse|absl|click|fire|hydra|typer)": 1,
}
POINTS_FOR_PATH = {
    r"(?i)(?<![a-z])train[^/]*$": 5,
    r"(?i)(^|/)(__main__|main|run|cli|task)\.py$": 2,
    r"(?i)(infer|serv|predict|eval|process|prepar|download|export|plot|launch)[^/]*$": -4,
    r"(?i)(^|/)(docs?|examples?|notebooks?|old|legacy|archive|build|third_party|vendor)/": -4,
}
NO_ENTRY = re.compile(r"(^|/)(tests?/|test_|(conftest|setup|__init__)\.py$)|_test\.py$|^tfsm/")
DATA_FOLDERS = ("data", "dataset", "datasets", "input")
SAME_CHANNEL = [("train", "training"), ("validation", "valid", "val"), ("test", "testing")]


@dataclass(frozen=True)
class Repository:
    root: Path
    texts: dict[Path, str]  # of its Python files and notebooks

    @classmethod
    def read(cls, root: Path) -> "Repository":
        texts = {}
        names = (name for name in tree.files(root, set()) if name.endswith((".py", ".ipynb")))
        for file in map(Path, itertools.islice(names, tree.MOST_NAMES)):
            with swallowed("read a source file", OSError):
                if file.is_file() and file.stat().st_size <= LARGEST_FILE:
                    texts[file] = file.read_text(encoding="utf-8-sig", errors="replace")
        return cls(root, texts)

    def scripts(self) -> list[Path]:
        """The likeliest first."""
        ranked = []
        for file, text in self.texts.items():
            name = file.relative_to(self.root).as_posix()
            is_launcher = re.search(ENTRY, text) and "sagemaker" in text
            if file.suffix != ".py" or NO_ENTRY.search(name) or is_launcher:
                continue
            points = sum(n for pattern, n in POINTS_FOR_TEXT.items() if re.search(pattern, text))
            points += sum(n for pattern, n in POINTS_FOR_PATH.items() if re.search(pattern, name))
            points += 6 * (file in self._launched)
            if points > 1 and _does_something(file):
                ranked.append((-points, len(file.parts), file))
        return [file for *_, file in sorted(ranked)]

    def source(self, script: Path) -> Path:
        """The whole repository, unless the script's folder is known to stand alone."""
        if source := self._launched.get(script):
            return source
        folder = script.parent
        ours = [*self.root.iterdir(), *self.root.glob(f"{SRC}/*")]
        inner = (file for file in self.texts if file.is_relative_to(folder))
        imported = {name for file in inner for name in _imported(self.texts[file])}
        imported -= {path.stem for path in folder.iterdir()}
        reaches_out = imported & {path.stem for path in ours} or entry.needs_package(script)
        return folder if (folder / requirements.FILE).is_file() and not reaches_out else self.root

    def module(self, script: Path, source: Path) -> str:
        """Its name, if the team runs it with `python -m`."""
        beside = {path.stem for path in script.parent.iterdir()} - sys.stdlib_module_names
        is_in_a_package = script.parent != source and (script.parent / "__init__.py").is_file()
        imports_beside = _imported(self.texts.get(script, "")) & beside - {script.parent.name}
        if not is_in_a_package or imports_beside:
            return ""
        name = entry.name_of(script, source).removesuffix(".__main__")
        return name if entry.file_of(name, source, []) == script else ""

    def requirements(self, script: Path, source: Path) -> Path | None:
        folders = [source, *(f for f in script.parents if f.is_relative_to(self.root))]
        if self._launched.get(script) == source:  # those above are the launcher's
            folders = [source]
        for name in (requirements.FILE, pyproject.FILE):
            for file in (folder / name for folder in folders):
                if file.is_file() and (
                    name == requirements.FILE or pyproject.has_dependencies(file)
                ):
                    return file
        return None

    def channels(self, script: Path) -> dict[str, Path | None]:
        """None for one that the script reads, and that has no folder."""
        pattern = r"SM_CHANNEL_([A-Z0-9_]*[A-Z0-9])\b(?!_)"
        names = re.findall(pattern, self.texts.get(script, ""))
        if not names:
            beside = (text for file, text in self.texts.items() if file.suffix == ".py")
            names = re.findall(pattern, "\n".join(beside))
        above = [folder for folder in script.parents if folder.is_relative_to(self.root)]
        inside = (path for folder in above for path in sorted(folder.iterdir()))
        data = next((path for path in inside if _is_data(path)), None)
        if not (data and names):
            return {"train": data} if data else dict.fromkeys(map(str.lower, names))
        parts = {re.sub(r"\W", "_", f.name.lower()): f for f in data.iterdir() if f.is_dir()}
        own = {name: _part_for(name, parts) for name in map(str.lower, names)}
        return own if any(own.values()) else dict.fromkeys(own, data)

    @functools.cached_property
    def _launched(self) -> dict[Path, Path | None]:
        """Each script that an estimator names, with its source_dir."""
        found = {}
        for file, text in self.texts.items():
            for name in re.findall(ENTRY, text):
                given = re.findall(SOURCE_DIR, text)
                for start, folder in itertools.product((file.parent, self.root), [*given, ""]):
                    source = Path(os.path.normpath(start / folder))
                    script = Path(os.path.normpath(source / name))
                    if script in self.texts and source.is_relative_to(self.root):
                        found[script] = source if folder else None
                        break
        return found


def _does_something(script: Path) -> bool:
    """A module that only defines things is no entry."""
    for node in entry.parse(script).body:
        text = ast.unparse(node.test if isinstance(node, ast.If) else node)
        if (
            isinstance(node, ast.If)
            and "__name__" in text
            or isinstance(node, (ast.For, ast.While))
        ):
            return True
        is_statement = isinstance(node, (ast.Expr, ast.With, ast.Try)) and "(" in text
        is_set_up = re.match(
            r"['\"]|(logging|warnings|os|sys\.path|tf\.config)\.|try:\s+(imp|from)", text
        )
        if is_statement and not is_set_up or isinstance(node, ast.Assign) and ".fit(" in text:
            return True
    return False


def _imported(text: str) -> set[str]:
    return set(re.findall(r"(?m)^\s*(?:from|import)\s+(\w+)", text))


def _is_data(path: Path) -> bool:
    is_named_so = path.name.lower() in DATA_FOLDERS and path.is_dir()
    return is_named_so and any(
        each.suffix != ".py" and each.name != "__pycache__" for each in path.iterdir()
    )


def _part_for(channel: str, parts: dict[str, Path]) -> Path | None:
    names = next((same for same in SAME_CHANNEL if channel in same), ())
    return next((parts[name] for name in (channel, *names) if name in parts), None)
