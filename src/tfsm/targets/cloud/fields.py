"""The fields of CreateTrainingJob: merge them, and check them against botocore's model."""

import difflib
import functools
import re
from collections.abc import Iterable, Iterator
from typing import Any

import botocore.session

from tfsm.common.errors import UsageError

Fields = dict[str, Any]
MERGED_BY = {"Tags": "Key", "InputDataConfig": "ChannelName"}  # any other list is replaced
KINDS: dict[str, tuple[Any, str]] = {
    "structure": (dict, "a table"),
    "map": (dict, "a table"),
    "list": (list, "a list"),
    "string": (str, "text in quotes"),
    "boolean": (bool, "true or false"),
    "integer": (int, "a whole number"),
    "long": (int, "a whole number"),
}
# Where in tfsm.toml a field comes from as a rule, by a pattern for its path.
ORIGINS = {
    "HyperParameters": "[hyperparameters]",
    "Environment": "[environment]",
    "Tags": "[tags]",
    "InputDataConfig$": "[channels] and libraries, to which tfsm adds three",
    r"ResourceConfig\.InstanceType": "instance_type",
    "RoleArn": "role",
}
UPDATE = "If AWS has added it lately, upgrade boto3 in the project's environment."


@functools.cache
def model() -> Any:
    service = botocore.session.get_session().get_service_model("sagemaker")
    return service.operation_model("CreateTrainingJob").input_shape


def at(fields: Fields, path: str, default: Any = None) -> Any:
    *outer, last = path.split(".")
    for name in outer:
        fields = fields.get(name, {})
    return fields.get(last, default)


def groups(request: Fields) -> list[Fields]:
    """Each with an InstanceType."""
    resources = request["ResourceConfig"]
    return list(
        resources.get("InstanceGroups") or resources.get("InstancePreferences") or [resources]
    )


def hosts(request: Fields) -> int:
    """Groups all run, while of several preferences SageMaker picks one."""
    resources = request["ResourceConfig"]
    counts = [
        each.get("InstanceCount", resources.get("InstanceCount", 1)) for each in groups(request)
    ]
    return max(1, int(sum(counts) if resources.get("InstanceGroups") else max(counts)))


def merged(*layers: Fields) -> Fields:
    """A later one wins, field by field."""
    result: Fields = {}
    for name, value in (pair for layer in layers for pair in layer.items()):
        if isinstance(value, dict):
            value = merged(result.get(name, {}), value)
        elif isinstance(value, list) and (key := MERGED_BY.get(name)):
            both = [*result.get(name, []), *value]
            value = list(merged(*({item.get(key): item} for item in both)).values())
        result[name] = value
    return result


def check_part(fields: Fields, origin: str) -> None:
    """It may lack what the rest of the request has."""
    for path, problem in _problems(fields, model(), "", is_whole=False):
        raise UsageError(f"{origin}: {path} {problem}")


def check(request: Fields) -> None:
    for path, problem in _problems(request, model(), "", is_whole=True):
        origin = next((o for start, o in ORIGINS.items() if re.match(start, path)), "[sagemaker]")
        raise UsageError(f"SageMaker would refuse the job: {path} {problem} See {origin}.")


def _problems(value: Any, shape: Any, path: str, is_whole: bool) -> Iterator[tuple[str, str]]:
    """botocore's own check leaves out every upper limit, choice and pattern."""
    kind, in_words = KINDS.get(shape.type_name, ((int, float), "a number"))
    if not isinstance(value, kind) or isinstance(value, bool) != (kind is bool):
        yield path, f"must be {in_words}."
    elif shape.type_name == "structure":
        for name, item in value.items():
            inner = f"{path}.{name}".lstrip(".")
            if name in shape.members:
                yield from _problems(item, shape.members[name], inner, is_whole)
            else:
                yield inner, f"is no field of CreateTrainingJob. {_hint(name, shape.members)}"
        for name in shape.required_members if is_whole else ():
            if name not in value:
                yield path, f"needs {name} too."
    elif problem := _beyond_limits(value, shape):
        yield path, problem
    elif shape.type_name == "list":
        for number, item in enumerate(value):
            yield from _problems(item, shape.member, f"{path}[{number}]", is_whole)
    elif shape.type_name == "map":
        for name, item in value.items():
            yield from _problems(name, shape.key, f"{path}: the name {name[:40]!r}", is_whole)
            yield from _problems(item, shape.value, f"{path}.{name}", is_whole)


def _beyond_limits(value: Any, shape: Any) -> str:
    """It quotes no free text, which may be a secret."""
    limits = shape.metadata
    size, told = value, f"is {value}"
    if isinstance(value, (str, list, dict)):
        size = len(value)
        told = f"has {size:,} {'characters' if isinstance(value, str) else 'entries'}"
    if size > limits.get("max", size):
        return f"{told}, and AWS allows {limits['max']:,} at most."
    if size < limits.get("min", size):
        return f"{told}, and AWS wants {limits['min']:,} at least."
    if value not in limits.get("enum", [value]):
        return f"cannot be {value!r}. {_hint(value, limits['enum'])}"
    if "pattern" in limits and not _matches(limits["pattern"], value):
        return f"must have the form {limits['pattern']}."
    return ""


def _matches(pattern: str, text: str) -> bool:
    """The patterns are Java's. What Python cannot read is left to AWS."""
    pattern = re.sub(r"\\p\{(L|N|Alnum)\}", r"\\w", pattern).replace(r"\p{Z}", r"\s")
    try:
        return bool(re.fullmatch(pattern, text))
    except re.error:
        return True


def _hint(name: str, known: Iterable[str]) -> str:
    spellings = {each.lower(): each for each in known}
    near = difflib.get_close_matches(name.lower().replace("_", ""), spellings, n=1)
    return f"Did you mean {spellings[near[0]]}? {UPDATE}" if near else f"Check its name. {UPDATE}"
