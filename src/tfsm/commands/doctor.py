"""One line for each thing that a click on Debug needs, with the fix where it is missing."""

import re
import sys
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from pathlib import Path

from tfsm.common.errors import TfsmError
from tfsm.docker import checks, images
from tfsm.docker.checks import Check
from tfsm.ide import debugger, mappings, run_configs
from tfsm.link import ports
from tfsm.project import job_secrets, obstacles, requirements, script_packages, training_image
from tfsm.project import settings as settings_file
from tfsm.project.schema import Settings

OLD_DAYS = 90


def run(project: Path) -> int:
    settings = settings_file.load(project, require_data=False)
    failed = False
    for check in _all(settings):
        failed |= bool(check.fix)
        print(
            f"{'FIX' if check.fix else 'ok':4}{check.name:12}{check.finding} {check.fix}".rstrip()
        )
    return int(failed)


def _all(settings: Settings) -> Iterator[Check]:
    engine = checks.engine()
    yield engine
    yield checks.compose()
    yield _guarded("Image", lambda: _image(settings, engine))
    yield _guarded("TensorFlow", lambda: _tensorflow(settings, engine))
    if settings.gpu:
        yield checks.nvidia()
    yield Check("Environment", f"Python {sys.version.split()[0]} in {sys.prefix}")
    yield Check("IDE build", "{} ({})".format(*debugger.wanted_build(settings)))
    yield _guarded("Port", lambda: _port(settings))
    yield _guarded("Mappings", lambda: _mappings(settings))
    yield _guarded("Module", lambda: _module(settings.project))
    yield from _project(settings)
    if settings.secrets:
        yield _guarded("Secrets", lambda: _secrets(settings))


def _guarded(name: str, check: Callable[[], tuple[str, str]]) -> Check:
    try:
        return Check(name, *check())
    except TfsmError as error:
        return _problem(name, str(error))


def _image(settings: Settings, engine: Check) -> tuple[str, str]:
    if engine.fix:
        return "It cannot be checked without Docker.", "Fix Docker first."
    choice = training_image.choose(settings, engine.value)
    if not (image := _local_image(settings, choice)):
        verb = "builds" if isinstance(choice, Path) else "pulls"
        return f"the first run {verb} {choice}, for the {engine.value} architecture", ""
    listed = requirements.of(settings)
    if defect := images.defect(image, also_tensorflow="tensorflow" not in str(listed).lower()):
        raise TfsmError(defect)
    emulated = "" if image.architecture == engine.value else ", emulated and so slow"
    age = "" if isinstance(choice, Path) else _age(image)
    return f"{image.name}, for the {image.architecture} architecture{emulated}{age}", ""


def _local_image(settings: Settings, choice: str | Path) -> images.Image | None:
    is_built = isinstance(choice, Path)
    name = training_image.built_name(Path(choice), settings.gpu) if is_built else str(choice)
    return images.inspect(name)


def _tensorflow(settings: Settings, engine: Check) -> tuple[str, str]:
    """Import it where the script will run."""
    if settings.target == "process":
        python = script_packages.python_for(settings)
        if not python:
            return "not tried: the next run first installs it, or the script's packages", ""
        place, (works, line) = str(python), script_packages.try_import(python)
    elif engine.fix:
        return "It cannot be tried without Docker.", "Fix Docker first."
    else:
        base = _local_image(settings, training_image.choose(settings, engine.value))
        image = base and images.inspect(training_image.name_with_requirements(settings, base))
        if not (image or re.search("(?i)tensorflow|numpy", str(requirements.of(settings)))):
            image = base  # the packages that are still to come are unlikely to change its answer
        if not image:
            return "not tried: the next run first gets the image, or adds packages to it", ""
        place, (works, line) = image.name, images.try_import(image)
    if not works:
        raise TfsmError(line.replace(". ", f", in {place}. ", 1))
    return f"{line}, in {place}", ""


def _age(image: images.Image) -> str:
    """AWS releases its images anew under the same tag, and a cloud job gets the newest."""
    if not "2000" < image.created < str(date.today() - timedelta(OLD_DAYS)):  # 1970 is "unknown"
        return ""
    return f". It is old, from {image.created}: `docker pull {image.name}` gets any newer one"


def _port(settings: Settings) -> tuple[str, str]:
    configuration = run_configs.for_debugger(settings)
    port = configuration.port
    if ports.is_taken(port):
        return (
            f"Port {port} is in use.",
            f'If not by this project\'s "{configuration.NAME}", choose a free port there.',
        )
    return f"{port} is free", ""


def _mappings(settings: Settings) -> tuple[str, str]:
    configuration = run_configs.for_debugger(settings)
    wanted = mappings.wanted_mappings(settings)
    if configuration.drifted(wanted):
        return (
            f"Those in .run/{configuration.file.name} do not match tfsm.toml.",
            "Click Debug once, which repairs them.",
        )
    return ", ".join(f"{local.name} is {remote}" for remote, local in wanted.items()), ""


def _module(project: Path) -> tuple[str, str]:
    if unknown := run_configs.unknown_modules(project):
        return (
            f"The run configurations name the module {min(unknown)!r}, and the IDE's has another "
            "name.",
            "Pick the interpreter in Run > Edit Configurations, or rename the module.",
        )
    return "the run configurations name no unknown module", ""


def _secrets(settings: Settings) -> tuple[str, str]:
    job_secrets.of_local_run(settings)
    return f"your environment has {', '.join(settings.secrets)}", ""


def _project(settings: Settings) -> Iterator[Check]:
    found = obstacles.of_any_kind(settings)
    if not found["Data"]:
        described = ", ".join(f"{name} is {place}" for name, place in settings.channels.items())
        yield Check("Data", described or "no channels")
    yield from (_problem(kind, text) for kind, texts in found.items() for text in texts)


def _problem(name: str, text: str) -> Check:
    finding, _, fix = text.partition(". ")
    return Check(name, f"{finding}.", fix or "Fix that.")
