"""Read and check tfsm.toml, the TFSM_* variables and the flags."""

import difflib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomli

from tfsm.common.errors import UsageError
from tfsm.common.text import read_text
from tfsm.project import hyperparameters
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


def load(
    project: Path,
    flags: Mapping[str, Any] | None = None,
    extra_arguments: Sequence[str] = (),
    require_data: bool = True,
) -> Settings:
    in_file = _read(project / FILE)
    values, origins = {}, {}
    for name, default in DEFAULTS.items():
        variable = f"TFSM_{name.upper()}"
        if flags and flags.get(name) is not None:
            value, origins[name] = flags[name], "--" + name.replace("_", "-")
        elif os.environ.get(variable) and not isinstance(default, dict):
            value, origins[name] = _from_text(os.environ[variable], type(default)), variable
        else:
            value, origins[name] = in_file.get(name, default), f"{FILE}: {name}"
        values[name] = _checked(name, value, origins[name])
    values["hyperparameters"] |= hyperparameters.from_arguments(extra_arguments)
    return Settings(project=project, **values | _located(project, values, origins, require_data))


def is_inside(script: Path, source: Path) -> bool:
    return os.path.isfile(script) and script.parent.resolve().is_relative_to(source.resolve())


def _read(file: Path) -> dict[str, Any]:
    try:
        table = tomli.loads(read_text(file), parse_float=hyperparameters.TypedFloat)
    except tomli.TOMLDecodeError as error:
        raise UsageError(
            f"{FILE}: {error}. Fix that line: text needs straight quotes, and paths need /."
        ) from None
    for key in table:
        if key in ("port", "debug_port"):
            raise UsageError(f"{FILE}: remove {key}. The port is set in the Debug Server dialog.")
        if key not in DEFAULTS:
            nearest = difflib.get_close_matches(key.lower(), DEFAULTS, n=1, cutoff=0)[0]
            raise UsageError(f"{FILE}: there is no setting {key!r}. Did you mean {nearest!r}?")
    return table


def _from_text(text: str, kind: type) -> object:
    """Text that does not parse is left for `_checked` to refuse."""
    if kind is bool:
        return {"true": True, "1": True, "false": False, "0": False}.get(text.lower(), text)
    if kind is list:
        return text.split(os.pathsep)
    try:
        return kind(text)
    except ValueError:
        return text


def _is_of_kind(value: object, kind: type) -> bool:
    if isinstance(value, list):
        return kind is list and all(isinstance(item, str) for item in value)
    if isinstance(value, bool):
        return kind is bool
    return isinstance(value, (int, float) if kind is float else kind)


def _checked(name: str, value: Any, origin: str) -> Any:
    setting = DECLARED[name]
    kind = type(setting.default)
    if not _is_of_kind(value, kind):
        raise UsageError(f"{origin} must be {KINDS[kind]}, not {value!r}.")
    if kind is str and not setting.rule.allows(value):
        raise UsageError(f"{origin} must be {setting.rule.in_words}, not {value!r}.")
    for item in value if kind is list else ():
        if not setting.rule.allows(item):
            raise UsageError(f"{origin} may hold {setting.rule.in_words}, but not {item!r}.")
    if setting.limits and not setting.limits[0] <= value <= setting.limits[1]:
        raise UsageError(f"{origin} must be from {setting.limits[0]} to {setting.limits[1]}.")
    if "\0" in hyperparameters.as_text(value) or "\\u0000" in hyperparameters.as_text(value):
        raise UsageError(f"{origin} holds a NUL character. Remove it.")
    if kind is not dict:
        return value
    for key in value:
        if not setting.rule.allows(key):
            raise UsageError(f"{origin}: rename {key!r}: {setting.rule.in_words}.")
    return {key: hyperparameters.as_text(item) for key, item in value.items()}


def _located(
    project: Path, values: dict[str, Any], origins: dict[str, str], require_data: bool
) -> dict[str, Any]:
    def absolute(text: str) -> Path:
        # Links stay unresolved, because the IDE names files by the path that it opened.
        return Path(os.path.normpath(project / os.path.expanduser(text.replace("\\", "/"))))

    def folder(text: str, origin: str) -> Path:
        if not text or not os.path.isdir(absolute(text)):
            raise UsageError(f"{origin}: there is no folder {text!r}. Create it or fix the path.")
        return absolute(text)

    def channel(name: str, text: str) -> str:
        if text.startswith("s3://"):
            return text
        return str(folder(text, f"{FILE}: channels.{name}") if require_data else absolute(text))

    source = folder(values["source"], origins["source"])
    script = absolute(values["script"])
    if origins["script"] == "--script" and os.path.isfile(values["script"]):
        script = Path(os.path.abspath(values["script"]))
    if script.suffix != ".py" or not os.path.isfile(script):
        raise UsageError(
            f"{origins['script']}: there is no Python file {values['script']!r}. Fix the path."
        )
    real_script = script.parent.resolve() / script.name
    if not is_inside(script, source):
        raise UsageError(
            f"{origins['script']}: {values['script']} is outside the source folder "
            f"{values['source']!r}. Move it there, or change `source` in {FILE}."
        )
    return {
        "source": source,
        "script": source / real_script.relative_to(source.resolve()),
        "libraries": [folder(text, origins["libraries"]) for text in values["libraries"]],
        "checkpoints": absolute(values["checkpoints"] or DEFAULTS["checkpoints"]),
        "channels": {name: channel(name, text) for name, text in values["channels"].items()},
    }
