"""Find a repository's entry script, source folder, requirements and data."""

import ast
import functools
import itertools
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from tfsm.hook.protocol.diagnostics import swallowed
from tfsm.hook.protocol.job import DATA, SRC
from tfsm.project import entry, pyproject, requirements, tree
from tfsm.scaffold import launchers, own_container
from tfsm.scaffold.takeover import Takeover

LARGEST_FILE = 2**24  # bytes. A notebook holds its pictures
TRAINS = r"\.fit(_generator)?\(|GradientTape|train_on_batch|\.minimize\(|train_and_evaluate"
IMPORTS = r"(?m)^\s*(import|from) (tensorflow|keras|tf_keras)"
STARTS_JOBS = r"(?m)^\s*(import|from) sagemaker\b"
PURPOSES = {
    "serves a model": r"\.deploy\(|\.transformer\(|def (input_|output_)?handler?\(|/invocations",
    "processes data": r"Processor\(|/opt/ml/processing",
}
POINTS_FOR_TEXT = {
    r"SM_(MODEL_DIR|CHANNEL_|OUTPUT_|HPS|HOSTS|TRAINING_ENV)|/opt/ml/(input|model)": 4,
    TRAINS: 4,
    IMPORTS: 2,
    r"(?m)^\s*(import|from) (argparse|absl|click|fire|hydra|typer)": 1,
}
POINTS_FOR_PATH = {
    r"(?i)(?<![a-z])train[^/]*$": 5,
    r"(?i)(^|/)(__main__|main|run|cli|task)\.py$": 2,
    r"(?i)(infer|serv|predict|eval|process|prepar|download|export|plot|launch)[^/]*$": -4,
    r"(?i)(^|/)(docs?|examples?|notebooks?|old|legacy|archive|build|third_party|vendor)/": -4,
}
NO_ENTRY = re.compile(r"(^|/)(tests?/|test_|(conftest|setup|__init__)\.py$)|_test\.py$|^tfsm/")
WORTH_READING = re.compile(r"((?i:\.py|\.ipynb)|[/\\]train|[/\\]Dockerfile[\w.-]*)$")
DATA_FOLDERS = ("data", "dataset", "datasets", "input")
SAME_CHANNEL = [("train", "training"), ("validation", "valid", "val"), ("test", "testing")]


@dataclass(frozen=True)
class Repository:
    root: Path
    texts: dict[Path, str]  # of its Python files, notebooks, Dockerfiles and programs called train

    @classmethod
    def read(cls, root: Path) -> "Repository":
        texts = {}
        names = filter(WORTH_READING.search, tree.files(root, set()))
        for file in map(Path, itertools.islice(names, tree.MOST_NAMES)):
            with swallowed("read a source file", OSError):
                if file.is_file() and file.stat().st_size <= LARGEST_FILE:
                    texts[file] = file.read_text(encoding="utf-8-sig", errors="replace")
        return cls(root, texts)

    def scripts(self) -> list[Path]:
        """The likeliest first."""
        ranked, launching = [], {each.launcher.file for each in self.launchers}
        for file, text in self.texts.items():
            name = file.relative_to(self.root).as_posix()
            is_launcher = (
                file in launching or re.search(STARTS_JOBS, text) and not re.search(IMPORTS, text)
            )
            if file.suffix != ".py" or NO_ENTRY.search(name) or is_launcher:
                continue
            points = sum(n for pattern, n in POINTS_FOR_TEXT.items() if re.search(pattern, text))
            points += sum(n for pattern, n in POINTS_FOR_PATH.items() if re.search(pattern, name))
            if points > 1 and _does_something(file):
                ranked.append((-points, len(file.parts), file))
        return [file for *_, file in sorted(ranked)]

    def source(self, script: Path) -> Path:
        """The whole repository, unless the script's folder is known to stand alone."""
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

    def requirements(self, script: Path, source: Path, launched: Path | None) -> Path | None:
        folders = [source, *(f for f in script.parents if f.is_relative_to(self.root))]
        if script == launched:  # those above are the launcher's
            folders = [source]
        for name in (requirements.FILE, pyproject.FILE):
            for file in (folder / name for folder in folders):
                if file.is_file() and (
                    name == requirements.FILE or pyproject.has_dependencies(file)
                ):
                    return file
        return None

    def channels(self, script: Path, names: list[str]) -> dict[str, Path | None]:
        """None for one that the script reads, and that has no folder."""
        pattern = r"SM_CHANNEL_([A-Z0-9_]*[A-Z0-9])\b(?!_)"
        own_text = self.texts.get(script, "")
        names = names or re.findall(pattern, own_text) or re.findall(rf"{DATA}/([\w-]+)", own_text)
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
    def launchers(self) -> list[Takeover]:
        """Those that run the team's own code, the likeliest first."""
        found = [
            Takeover(launcher, self.root)
            for file, text in self.texts.items()
            if not NO_ENTRY.search(file.relative_to(self.root).as_posix())
            for launcher in launchers.find(file, text)
        ]
        has_program = self.container[1]
        found = [f for f in found if "entry_point" in f.launcher.arguments or has_program]
        found.sort(key=lambda each: (not each.script, len(each.launcher.file.parts)))
        alike = {str((f.script, f.values, f.channels, f.version)): f for f in reversed(found)}
        return [each for each in found if each in alike.values()]

    @functools.cached_property
    def container(self) -> tuple[Path | None, Path | None]:
        """The Dockerfile that is likeliest to be for training, and its program."""
        files = list(self.texts)
        dockerfiles = [file for file in files if file.name.startswith("Dockerfile")]
        dockerfiles.sort(key=lambda file: (_rank_of_dockerfile(file, self.root), len(file.parts)))
        for dockerfile in dockerfiles:
            program = own_container.program(dockerfile, files)
            if program and (program.name == "train" or self._trains(program.parent)):
                return dockerfile, program
        return next(iter(dockerfiles), None), None

    def other_purpose(self) -> str:
        """Empty if anything in it trains a model."""
        text = "\n".join(self.texts.values())
        found = [purpose for purpose, pattern in PURPOSES.items() if re.search(pattern, text)]
        return "" if self.launchers or self._trains(self.root) else " and ".join(found)

    def _trains(self, folder: Path) -> bool:
        texts = [text for file, text in self.texts.items() if file.is_relative_to(folder)]
        return any(re.search(IMPORTS, text) for text in texts) and any(
            re.search(TRAINS, re.sub(r"(?i)(scaler|encoder|tokenizer)\.fit", "", text))
            for text in texts
        )


def _rank_of_dockerfile(file: Path, root: Path) -> int:
    name = file.relative_to(root).as_posix().lower()
    return bool(re.search("serv|infer|process|dev|test", name)) - ("train" in name)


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
