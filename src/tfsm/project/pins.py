"""Find a version that the script's requirements or Dockerfile pin, and that cannot work."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name, parse_wheel_filename

from tfsm.common import package_index, pip_config
from tfsm.common.errors import TfsmError
from tfsm.common.text import read_text
from tfsm.hook.protocol import tensorflows
from tfsm.hook.protocol.diagnostics import swallowed
from tfsm.project import versions
from tfsm.project.versions import DEFAULT, OLDEST, VERSIONS

INDEX_SECONDS = 5
IN_A_DOCKERFILE = re.compile(r"(?m)^[^#\n]*tensorflow[\w/-]*(?::|==|~=)(\d+\.\d+)")


def of_dockerfile(file: Path) -> tuple[str, int]:
    """Its TensorFlow, and the line that names it. Empty if none does."""
    text = read_text(file)
    found = [
        (each[1], text.count("\n", 0, each.end()) + 1) for each in IN_A_DOCKERFILE.finditer(text)
    ]
    return found[-1] if found else ("", 0)


def tensorflow_of(lines: list[str]) -> str:
    """The newest that they allow, such as 2.13. Empty if they name none, or allow the default."""
    for wanted in _parsed(lines):
        if canonicalize_name(wanted.name) in tensorflows.DISTRIBUTIONS:
            named = [versions.minor(each.version) for each in wanted.specifier]
            names = [*reversed(VERSIONS), *named]
            allowed = next((name for name in names if _allows(wanted.specifier, name)), "2.11")
            return "" if allowed == DEFAULT else allowed
    return ""


def problems(lines: list[str], file: Path, python: int) -> Iterator[str]:
    """With Python 3.`python`. Each names a way that works."""
    version = tensorflow_of(lines)
    if version and versions.numbers(version) < versions.numbers(OLDEST):
        also = f" and Python 3.{python} cannot install" * (python > 10)
        yield (
            f"{file.name} asks for TensorFlow {version}, which tfsm does not support{also}. Remove "
            f'that line, and set framework_version = "{OLDEST}" and keras2 = true in tfsm.toml.'
        )
    elif version in VERSIONS and VERSIONS[version].newest_python < python:
        yield (
            f"{file.name} asks for TensorFlow {version}, which has no build for Python 3.{python}. "
            f'Set framework_version = "{version}" in tfsm.toml, which brings Python '
            f"3.{VERSIONS[version].image_python}."
        )
    if "extra-index-url" in pip_config.read() or any(line.startswith("-") for line in lines):
        return  # the package may be elsewhere
    others = [
        w for w in _parsed(lines) if canonicalize_name(w.name) not in tensorflows.DISTRIBUTIONS
    ]
    pinned = [wanted for wanted in others if re.search("==|~=|<", str(wanted.specifier))]
    with ThreadPoolExecutor(8) as pool:
        newest = pool.map(_newest_python, pinned)
    for wanted, minor in zip(pinned, newest, strict=True):
        if minor and minor < python:
            older = [name for name, each in VERSIONS.items() if each.image_python <= minor]
            other_way = f', or set framework_version = "{older[-1]}" in tfsm.toml' if older else ""
            yield (
                f"{file.name}: {wanted} has builds only up to Python 3.{minor}, and the script "
                f"gets 3.{python}. Write just {wanted.name} there{other_way}."
            )


def explained(error: TfsmError, lines: list[str], file: Path, python: int) -> TfsmError:
    """Of an install that has failed."""
    return TfsmError("\n".join([str(error), *problems(lines, file, python)]))


def _parsed(lines: list[str]) -> Iterator[Requirement]:
    """Not those with a marker, which may not apply in the image."""
    for line in lines:
        with swallowed("read a requirement", InvalidRequirement):
            if not (wanted := Requirement(line.partition(" --")[0])).marker:
                yield wanted


def _allows(specifier: SpecifierSet, minor: str) -> bool:
    return any(specifier.contains(f"{minor}.{patch}") for patch in range(10))


def _newest_python(wanted: Requirement) -> int:
    """0 if any Python will do, or the index does not tell."""
    with swallowed("ask the package index", Exception), package_index.client() as index:
        files = index.get_project_page(wanted.name, timeout=INDEX_SECONDS).packages
        wheels = [parse_wheel_filename(f.filename) for f in files if f.filename.endswith(".whl")]
        tags = [
            tag for _, version, _, tags in wheels if version in wanted.specifier for tag in tags
        ]
        if not any(tag.abi in ("none", "abi3") for tag in tags):
            names = (tag.interpreter for tag in tags)
            return max((int(name[3:]) for name in names if name.startswith("cp3")), default=0)
    return 0
