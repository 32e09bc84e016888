"""What would keep a click on Debug from training. `init` and `doctor` both ask."""

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from tfsm.common.errors import UsageError
from tfsm.hook.protocol.job import DATA, channel_for_sdk
from tfsm.project import entry, pins, requirements, versions
from tfsm.project.schema import Settings

GIVEN_ANYWAY = ("code", "sm_drivers")
ONLY_ON_AWS = {"horovod", "sagemaker_tensorflow", "smdebug", "smdistributed"}  # in older images
PLACEHOLDER = re.compile(r"(?i)readme.*|\.git.*")


def of_any_kind(settings: Settings) -> dict[str, list[str]]:
    """Each is a sentence on what is wrong, and one on the fix."""
    found: dict[str, list[str]] = {}
    for kind, find in {
        "Data": _of_channels,
        "Versions": _of_versions,
        "Script": _of_script,
    }.items():
        try:
            found[kind] = list(find(settings))
        except UsageError as error:  # the requirements cannot be read
            found["Versions"] = [str(error)]
    return found


def _of_channels(settings: Settings) -> Iterator[str]:
    needed = _channels_read(settings)
    for name, place in settings.channels.items():
        files = (file.name for file in Path(place).glob("*"))
        if channel_for_sdk(name).lower() in needed:
            files = (file for file in files if not PLACEHOLDER.fullmatch(file))
        if not place.startswith("s3://") and not any(files):
            yield (
                f"The channel {name} has no files in {place}. Put the data there, or change "
                "[channels] in tfsm.toml."
            )
    given = {channel_for_sdk(name).lower() for name in (*settings.channels, *GIVEN_ANYWAY)}
    given |= {name.lower().removeprefix("sm_channel_") for name in settings.environment}
    for name, (spelling, place) in needed.items():
        if name not in given:
            others = f" (it has {', '.join(settings.channels)})" * bool(settings.channels)
            yield (
                f"{place} reads {spelling}, but there is no such channel{others}. Add "
                f'{name} = "FOLDER" under [channels] in tfsm.toml.'
            )


def _channels_read(settings: Settings) -> dict[str, tuple[str, str]]:
    """Those that the script cannot do without, each with its spelling and its line."""
    found: dict[str, tuple[str, str]] = {}
    for file, tree in entry.modules(settings):
        spared = {node for parent in ast.walk(tree) for node in _optional_parts(parent)}
        texts = [
            n for n in ast.walk(tree) if isinstance(n, ast.Constant) and isinstance(n.value, str)
        ]
        optional = {node.value for node in texts if node in spared}
        for node in (node for node in texts if node.value not in optional):
            pattern = rf"SM_CHANNEL_(\w*[A-Z0-9])|{DATA}/([\w.-]+)(?:/.*)?"
            if named := re.fullmatch(pattern, str(node.value)):
                name = channel_for_sdk(named[1] or named[2]).lower()
                found.setdefault(name, (named[0], f"{file.name}:{node.lineno}"))
    return found


def _of_script(settings: Settings) -> Iterator[str]:
    yield from _of_imports(settings)
    yield from _of_arguments(settings)


def _of_arguments(settings: Settings) -> Iterator[str]:
    tree = entry.parse(settings.script)
    if settings.arguments or "add_subparsers" in ast.dump(tree):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and "required=True" in map(ast.unparse, node.keywords):
            flags = [str(each.value) for each in node.args if isinstance(each, ast.Constant)]
            names = [flag.lstrip("-") for flag in flags if flag.startswith("-")]
            if names and not {*settings.hyperparameters, "model_dir"} & {*names}:
                yield (
                    f"{settings.script.name}:{node.lineno} requires --{names[-1]}. Give it under "
                    "[hyperparameters] in tfsm.toml."
                )


def _of_versions(settings: Settings) -> Iterator[str]:
    dockerfile, lines = settings.project / settings.image, requirements.of(settings)
    version = versions.VERSIONS[settings.image_version]
    if settings.target == "process":
        usable = min(sys.version_info[1], version.newest_python)
        yield from pins.problems(lines, settings.requirements, usable)
    elif settings.has_ready_image:
        yield from pins.problems(lines, settings.requirements, version.image_python)
    elif dockerfile.is_file():
        own, line = pins.of_dockerfile(dockerfile)
        if own and versions.numbers(own) < versions.numbers(versions.OLDEST):
            yield (
                f"{settings.image}:{line} has TensorFlow {own}, and the nearest that tfsm supports "
                f'is {versions.OLDEST}. Raise it there, or set image = "sagemaker" in tfsm.toml.'
            )


def _of_imports(settings: Settings) -> Iterator[str]:
    listed = " ".join(requirements.of(settings)).replace("-", "_")
    tree = entry.parse(settings.script)
    for node in tree.body if settings.has_ready_image else ():
        for package in {name.partition(".")[0] for name in entry.imported(node)} & ONLY_ON_AWS:
            if package not in listed and not (settings.source / package).exists():
                yield (
                    f"{settings.script.name}:{node.lineno} imports {package}, which a local run's "
                    "image lacks. Make that import optional, or set image to one that has it."
                )


def _optional_parts(node: ast.AST) -> Iterator[ast.AST]:
    """What is only tested, or has another value to fall back on."""
    parts: list[ast.AST] = []
    if isinstance(node, (ast.If, ast.IfExp)):
        parts = [node.test]
    elif isinstance(node, ast.BoolOp):
        parts = [*node.values[:-1]]
    elif isinstance(node, ast.Try) and "KeyError" in str([*map(ast.dump, node.handlers)]):
        parts = [*node.body]
    elif isinstance(node, ast.Call) and re.search(r"(\.get|getenv)$", ast.unparse(node.func)):
        default = "".join(map(ast.unparse, [*node.args[1:], *(k.value for k in node.keywords)]))
        parts = [*node.args[:1]] if default not in ("", "None") else []
    return (inner for part in parts for inner in ast.walk(part))
