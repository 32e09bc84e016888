"""Read and check tfsm.toml, the TFSM_* variables and the flags."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomli

from tfsm.common.errors import UsageError
from tfsm.common.text import read_text
from tfsm.hook.protocol.console import say_once
from tfsm.hook.protocol.job import channel_for_sdk
from tfsm.project import entry, hyperparameters, job_secrets, mistakes, requirements, versions
from tfsm.project.schema import DECLARED, DEFAULTS, Settings

FILE = "tfsm.toml"
KINDS = {
    str: "text in quotes",
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    list: 'a list such as ["one", "two"]',
    dict: "a [table]",
}
# The field of [sagemaker] that says the same as a setting.
FIELDS = {
    "image": "AlgorithmSpecification.TrainingImage",
    "instances": "ResourceConfig.InstanceCount",
    "instance_type": "ResourceConfig.InstanceType",
    "max_hours": "StoppingCondition.MaxRuntimeInSeconds",
    "role": "RoleArn",
}


def load(
    project: Path,
    flags: Mapping[str, Any] | None = None,
    extra_arguments: Sequence[str] = (),
    require_data: bool = True,
    text: str | None = None,
) -> Settings:
    """`text` stands in for the file."""
    in_file = _parse(read_text(project / FILE) if text is None else text)
    values, origins = {}, {}
    for name, default in DEFAULTS.items():
        variable = f"TFSM_{name.upper()}"
        if flags and flags.get(name) is not None:
            value, origins[name] = flags[name], "--" + name.replace("_", "-")
        elif os.environ.get(variable) and not isinstance(default, dict):
            value, origins[name] = _from_text(name, os.environ[variable]), variable
        else:
            value, origins[name] = in_file.get(name, default), f"{FILE}: {name}"
        values[name] = checked(name, value, origins[name])
    values["framework_version"] = versions.minor(values["framework_version"])
    job_secrets.check_table(values["secrets"], values["environment"])
    pairs, words = hyperparameters.split(extra_arguments)
    values["hyperparameters"] |= pairs
    values["arguments"] = words or values["arguments"]
    for name, field in FIELDS.items():
        if not origins[name].startswith(FILE):  # a flag beats that table too
            values["sagemaker"] = _without(values["sagemaker"], *field.split("."))
    return Settings(project=project, **values | _located(project, values, origins, require_data))


def is_in_file(project: Path, name: str) -> bool:
    return name in _parse(read_text(project / FILE))


def is_inside(script: Path, source: Path) -> bool:
    return os.path.isfile(script) and script.parent.resolve().is_relative_to(source.resolve())


def _without(table: Any, key: str, *inner: str) -> Any:
    if not isinstance(table, dict) or key not in table:
        return table
    if inner:
        return table | {key: _without(table[key], *inner)}
    return {name: value for name, value in table.items() if name != key}


def _parse(text: str) -> dict[str, Any]:
    try:
        table = tomli.loads(text, parse_float=hyperparameters.TypedFloat)
    except tomli.TOMLDecodeError as error:
        raise UsageError(
            f"{FILE}: {error}. Fix that line: text needs straight quotes, paths need /, and true "
            "and false are in lower case."
        ) from None
    for key in table:
        if key not in DEFAULTS:
            raise UsageError(f"{FILE}: there is no setting {key!r}. {mistakes.hint_for(key)}")
    for mistake in mistakes.in_tables(table, text):
        say_once(f"{FILE}: {mistake}")
    return table


def _from_text(name: str, text: str) -> object:
    """Text that does not parse is left for `checked` to refuse."""
    kind = type(DEFAULTS[name])
    if kind is bool:
        return {"true": True, "1": True, "false": False, "0": False}.get(text.lower(), text)
    try:
        if kind is list:
            return shlex.split(text) if name == "arguments" else text.split(os.pathsep)
        return kind(text)
    except ValueError:
        return text


def _is_of_kind(value: object, kind: type) -> bool:
    if isinstance(value, list):
        return kind is list and all(isinstance(item, str) for item in value)
    if isinstance(value, bool):
        return kind is bool
    return isinstance(value, (int, float) if kind is float else kind)


def checked(name: str, value: Any, origin: str) -> Any:
    setting = DECLARED[name]
    kind = type(setting.default)
    if not _is_of_kind(value, kind):
        raise UsageError(f"{origin} must be {KINDS[kind]}, not {value!r}.")
    if kind is str:
        _refuse_escapes(value, origin)
    if kind is str and not setting.rule.allows(value):
        raise UsageError(f"{origin} must be {setting.rule.in_words}, not {value!r}.")
    for item in value if kind is list else ():
        if not setting.rule.allows(item):
            raise UsageError(f"{origin} may hold {setting.rule.in_words}, but not {item!r}.")
    if setting.limits and not setting.limits[0] <= value <= setting.limits[1]:
        raise UsageError(f"{origin} must be from {setting.limits[0]} to {setting.limits[1]}.")
    if "\0" in hyperparameters.as_text(value) or "\\u0000" in hyperparameters.as_text(value):
        raise UsageError(f"{origin} holds a NUL character. Remove it.")
    if kind is not dict or name == "sagemaker":
        return value
    for key in value:
        if not setting.rule.allows(key):
            raise UsageError(f"{origin}: rename {key!r}: {setting.rule.in_words}.")
    return {key: hyperparameters.from_toml(item) for key, item in value.items()}


def _refuse_escapes(text: str, origin: str) -> None:
    if escape := mistakes.escape_in(text):
        raise UsageError(f"{origin} holds a control character, {escape}. {mistakes.BACKSLASH}")


def _located(
    project: Path, values: dict[str, Any], origins: dict[str, str], require_data: bool
) -> dict[str, Any]:
    def absolute(text: str, origin: str) -> Path:
        _refuse_escapes(text, origin)
        if re.match(r"\s*\w{2,}://", text):
            raise UsageError(
                f"{origin} must be a path on this machine, not {text!r}. Only a channel may be "
                "s3://…, and a cloud job keeps its checkpoints in S3 by itself."
            )
        return path_from(project, text)

    def folder(text: str, origin: str) -> Path:
        if not text or not os.path.isdir(absolute(text, origin)):
            raise UsageError(f"{origin}: there is no folder {text!r}. Create it or fix the path.")
        return absolute(text, origin)

    def channel(name: str, text: str) -> str:
        origin = f"{FILE}: channels.{name}"
        _refuse_escapes(text, origin)
        twins = [n for n in values["channels"] if channel_for_sdk(n) == channel_for_sdk(name)]
        if twins[1:]:
            raise UsageError(f"{origin} and {twins[1]} would share a variable. Rename one.")
        if text[:5].lower() == "s3://":
            return f"s3://{text[5:]}"
        return str((folder if require_data else absolute)(text, origin))

    source = folder(values["source"], origins["source"])
    libraries = [folder(text, origins["libraries"]) for text in values["libraries"]]
    listed = absolute(values["requirements"], origins["requirements"])
    if values["requirements"] and not os.path.isfile(listed):
        raise UsageError(
            f"{origins['requirements']}: there is no file {values['requirements']!r}. Fix the path."
        )
    shared = values["checkpoints"]
    return {
        "source": source,
        "libraries": libraries,
        "requirements": listed if values["requirements"] else source / requirements.FILE,
        "checkpoints": absolute(shared, origins["checkpoints"]) if shared else None,
        "channels": {name: channel(name, text) for name, text in values["channels"].items()},
        **_entry(values["script"], origins["script"], project, source, libraries),
    }


def named(path: Path, project: Path) -> str:
    return (path.relative_to(project) if path.is_relative_to(project) else path).as_posix()


def path_from(project: Path, text: str) -> Path:
    # Links stay unresolved, because the IDE names files by the path that it opened.
    return Path(os.path.normpath(project / os.path.expanduser(text.replace("\\", "/"))))


def _entry(
    text: str, origin: str, project: Path, source: Path, libraries: list[Path]
) -> dict[str, Any]:
    script, module = path_from(project, text), ""
    if origin == "--script" and os.path.isfile(text):
        script = Path(os.path.abspath(text))
    if not text.endswith(".py") and (found := entry.file_of(text, source, libraries)):
        script, module = found, text + ".__main__" * (found.stem != text.rpartition(".")[2])
    if not entry.is_script(script):
        raise UsageError(f"{origin}: there is no Python file or module {text!r}. Fix the name.")
    if not is_inside(script, source):
        raise UsageError(
            f"{origin}: {text} is outside the source folder, {source}. Move it there, or change "
            f"`source` in {FILE}."
        )
    script = source / (script.parent.resolve() / script.name).relative_to(source.resolve())
    if not module and entry.needs_package(script):
        module = entry.name_of(script, source)
    return {"script": script, "module": module}
