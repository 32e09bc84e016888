"""Turn a launcher's arguments into settings, and say what could not be taken over."""

import json
import os
import re
from pathlib import Path, PurePath
from typing import Any

from tfsm.common.errors import UsageError
from tfsm.docker.images import PRIVATE_ECR
from tfsm.hook.protocol import secrets
from tfsm.project import mistakes, pyproject, requirements, settings, versions
from tfsm.scaffold.constants import Call, Text, Unknown, is_known
from tfsm.scaffold.launchers import Launcher

SETTINGS = {
    "role": "role",
    "instance_count": "instances",
    "instance_type": "instance_type",
    "base_job_name": "job_prefix",
    "max_run": "max_hours",
    "args": "arguments",
}
FIELDS = mistakes.SDK_FIELDS | {
    "output_path": "OutputDataConfig.S3OutputPath",
    "checkpoint_local_path": "CheckpointConfig.LocalPath",
    "encrypt_inter_container_traffic": "EnableInterContainerTrafficEncryption",
    "max_retry_attempts": "RetryStrategy.MaximumRetryAttempts",
}
NO_SETTINGS = re.compile(
    "sagemaker_session|py_version|script_mode|training_mode|local_container_root|disable_profiler"
    "|container_log_level|enable_sagemaker_metrics|code_location"
)
AWS_IMAGE = re.compile(r"/tensorflow-training:(\d+\.\d+)")
INPUTS = {"TrainingInput": "s3_data", "s3_input": "s3_data", "InputData": "data_source"}


class Takeover:
    def __init__(self, launcher: Launcher, root: Path) -> None:
        self.launcher, self._root = launcher, root
        self.place = launcher.place(launcher.node, root)
        self.values: dict[str, Any] = {}  # for tfsm.toml
        self.notes: list[str] = []
        self.script: Path | None = None
        self.source: Path | None = None
        self.missing = ""  # a sentence on a script that cannot be taken
        self.version = ""  # of TensorFlow, which may be one that is not supported
        self.has_own_image = self.lacks_channels = False
        self.channels: dict[str, str] | None = None  # empty text for one that is not known
        self._left = dict(launcher.arguments)
        self._start = launcher.file.parent  # the folder that it is run in
        self._code()
        self._image()
        self._channels()
        self._tables()
        self._distribution()
        self._others()

    def _at(self, name: str, value: Any = None) -> str:
        written = self.launcher.written.get(name, self.launcher.node)
        return self.launcher.place(
            value.node if isinstance(value, Unknown) else written, self._root
        )

    def _unread(self, name: str, setting: str, value: Any = None, what: str = "") -> None:
        """It quotes no code, which may hold a secret."""
        self.notes.append(f"{self._at(name, value)}: could not read {what or name}. Set {setting}.")

    def _take(self, name: str, setting: str, kinds: Any) -> Any:
        value = self._left.pop(name, None)
        if value is None or isinstance(value, kinds):
            return value
        self._unread(name, setting)
        return None

    def _set(self, name: str, setting: str, value: Any) -> bool:
        try:
            settings.checked(setting, value, setting)
        except UsageError as error:
            self.notes.append(f"{self._at(name)}: left out, as {error}")
            return False
        known = self.values.get(setting)
        self.values[setting] = known | value if isinstance(known, dict) else value
        return True

    def _path(self, text: str | PurePath) -> Path:
        return Path(os.path.normpath(self._start / str(text).replace("\\", "/")))

    def _code(self) -> None:
        entry = self._take("entry_point", "script", (str, PurePath))
        folder = self._take("source_dir", "source", (str, PurePath))
        starts = [self._start, *(f for f in self._start.parents if f.is_relative_to(self._root))]
        for self._start in starts if entry else ():
            source = self._path(folder or "")
            script = self._path(source / entry)
            if (
                script.is_file()
                and script.is_relative_to(source)
                and source.is_relative_to(self._root)
            ):
                self.script, self.source = script, source if folder else script.parent
                break
        if not self.script:
            self._start = starts[0]
        if entry and not (self.script and self.script.suffix == ".py"):
            why = "is no Python file" if self.script else "is not in this repository"
            self.notes.append(f"{self._at('entry_point')}: {entry} {why}. Check script.")
            self.missing = f"{self.place} starts {entry}, which {why}"
            self.script = None
        if listed := self._take("requirements", "requirements", str):
            self._add_dependency("requirements", (self.source or self._start) / listed)
        for each in self._take("dependencies", "libraries", list) or ():
            if isinstance(each, (str, PurePath)):
                self._add_dependency("dependencies", self._path(each))
            else:
                self._unread("dependencies", "libraries", each)

    def _add_dependency(self, name: str, path: Path) -> None:
        named = Path(os.path.relpath(path, self._root)).as_posix()
        is_list = name == "requirements" or path.name in (requirements.FILE, pyproject.FILE)
        if path.is_dir():
            self.values.setdefault("libraries", []).append(named)
        elif path.is_file() and is_list:
            self.values["requirements"] = named
        elif not (path.is_file() and path.parent == self.source):
            fix = "Move it into the source folder" if path.exists() else "It is not here"
            self.notes.append(f"{self._at(name)}: {named} is left out of libraries. {fix}.")

    def _image(self) -> None:
        version = self._take("framework_version", "framework_version", (str, float))
        image = self._left.pop("image_uri", None)
        if isinstance(image, Call) and image.last_name == "retrieve":
            if not isinstance(version := image.get("version", 2), str):
                self._unread("image_uri", "framework_version", what="the image's version")
        elif named := AWS_IMAGE.search(str(image.known if isinstance(image, Text) else image)):
            version = named[1]
        elif isinstance(image, str) and PRIVATE_ECR.match(image):
            self._set("image_uri", "image", image)
            self.has_own_image = True
        elif image is not None:
            self.has_own_image = True
        self.version = versions.minor(str(version)) if isinstance(version, (str, float)) else ""

    def lacks_image(self) -> None:
        """There is no Dockerfile for it either."""
        if isinstance(image := self.launcher.arguments["image_uri"], str):
            self._set("image_uri", "image", image)
        else:
            self._unread("image_uri", "image")

    def _channels(self) -> None:
        given = self._left.pop("inputs", None)
        if isinstance(given, list) and all(isinstance(each, Call) for each in given):
            given = {each.get("channel_name") or Unknown(each.node): each for each in given}
        elif given is not None and not isinstance(given, dict):
            is_one = isinstance(given, Text) or getattr(given, "last_name", "") in INPUTS
            given = {"training": given} if is_one or self._location(given) else given
        if not isinstance(given, dict):
            if given is not None:
                self._unread("inputs", "[channels]", what="the channels")
                self.lacks_channels = True
            return
        self.channels, mode = {}, self._left.pop("input_mode", None)
        for name, value in given.items():
            if not isinstance(name, str):
                self._unread("inputs", "[channels]", name, "some channels")
            elif self._set("inputs", "channels", {name: ""}):
                self.channels[name] = self._location(value)
                if not self.channels[name]:
                    self._unread("inputs", f"{name} under [channels]", value, f"the channel {name}")
                own = isinstance(value, Call) and value.get("input_mode") or mode
                if own == "FastFile":
                    self.values.setdefault("fast_file", []).append(name)
                elif own == "Pipe":
                    self.notes.append(
                        f"{self._at('inputs')}: {name} comes as files, not as a pipe."
                    )

    def _location(self, value: Any) -> str:
        """What the launcher uploads is taken where it lies."""
        if isinstance(value, Text) and re.fullmatch("file://[^?]+", value.known):
            value = value.known
        if isinstance(value, Call):
            if key := INPUTS.get(value.last_name):
                return self._location(value.get(key, 0))
            inner = (value.get(key) for key in ("data_source", "s3_data_source", "s3_uri"))
            return self._location(next(filter(None, inner), None))
        if not isinstance(value, (str, PurePath)) or not value or re.match("https?:", str(value)):
            return ""
        if str(value).startswith("s3://"):
            return str(value)
        path = self._path(str(value).removeprefix("file://"))
        return settings.named(path.parent if path.is_file() else path, self._root)

    def _tables(self) -> None:
        if isinstance(tags := self._left.get("tags"), list):
            self._left["tags"] = dict(_pair(each, "Key", "Value") for each in tags)
        for table in ("hyperparameters", "environment", "tags"):
            for name, value in (self._take(table, f"[{table}]", dict) or {}).items():
                self._row(table, name, value)
        given = self.values.get("hyperparameters", {})
        model_dir = self._left.pop("model_dir", None)
        spelt_otherwise = [n for n in given if len(n) == 1 or isinstance(given[n], bool)]
        if self.launcher.kind == "TensorFlow" and model_dir is not False and spelt_otherwise:
            self.values["sdk2"] = "yes"

    def _row(self, table: str, name: Any, value: Any) -> None:
        if not isinstance(name, str):
            return self._unread(table, f"them under [{table}]", name, f"some {table}")
        text = str(value) if is_known(value) else "1x2y3z4w5v6u"  # then only its name can tell
        if secrets.is_secret(name, text) or secrets.spans(text):
            return self.notes.append(
                f"{self._at(table, value)}: {name} is a secret, and was not copied. Name it under "
                "[secrets], and have the script read it from the environment."
            )
        if not is_known(value):
            return self._unread(table, f"it under [{table}]", value, name)
        if isinstance(value, dict) and self.launcher.kind != "ModelTrainer":
            value = ",".join(f"{key}={value[key]}" for key in sorted(value, key=str))
        elif isinstance(value, (dict, list)):
            is_json = self.launcher.kind == "ModelTrainer"
            value = json.dumps(value, default=str) if is_json else text
        is_plain = isinstance(value, (int, float)) and table == "hyperparameters"
        self._set(table, table, {name: value if is_plain else str(value)})

    def _distribution(self) -> None:
        given = self._left.pop("distribution", None)
        names = [str(name) for name in given] if isinstance(given, dict) else []
        if given and names != ["multi_worker_mirrored_strategy"]:
            self.notes.append(
                f"{self._at('distribution')}: distribution is left out, as tfsm starts no MPI or "
                "parameter server. With several instances, each host gets a TF_CONFIG of workers."
            )

    def _others(self) -> None:
        left_out = []
        for name, value in self._left.items():
            field = next((f for p, f in FIELDS.items() if re.fullmatch(p, str(name))), "")
            if name == "metric_definitions" and isinstance(value, list):
                pairs = (_pair(each, "Name", "Regex") for each in value)
                value = [{"Name": key, "Regex": regex} for key, regex in pairs]
            if isinstance(name, Unknown):
                self._unread("", "what it holds", name, "the arguments after **")
            elif not (field or name in SETTINGS):
                left_out += [name] * (value is not False and not NO_SETTINGS.fullmatch(name))
            elif not is_known(value):
                self._unread(name, SETTINGS.get(name) or f"{field} under [sagemaker]")
            elif field:
                self._field(field, value)
            else:
                self._setting(name, value)
        if left_out:
            places = (f"{name} ({self._at(name)})" for name in left_out)
            self.notes.append(f"No setting takes {', '.join(places)}. See [sagemaker].")

    def _field(self, path: str, value: Any) -> None:
        if value is not False and not str(value).startswith("file://"):
            *outer, last = path.split(".")
            table = self.values.setdefault("sagemaker", {})
            for key in outer:
                table = table.setdefault(key, {})
            table[last] = value

    def _setting(self, name: str, value: Any) -> None:
        if value == "local_gpu":
            self.notes.append(f"{self._at(name)}: for this machine's GPU, set gpu = true.")
        elif name == "max_run" and isinstance(value, (int, float)):
            self._set(name, "max_hours", value / 3600)
        elif name == "args" and _holds_a_secret(value):
            self.notes.append(
                f"{self._at(name)}: the arguments hold a secret, and were not copied."
            )
        elif not (name == "instance_type" and str(value).startswith("local")):
            self._set(name, SETTINGS[name], value)


def _pair(item: Any, *names: str) -> tuple[Any, Any]:
    """From SDK 2's dictionary, or SDK 3's object."""
    if isinstance(item, dict):
        return item.get(names[0], ""), item.get(names[1], "")
    if isinstance(item, Call) and item.get(names[0].lower()):
        return item.get(names[0].lower()), item.get(names[1].lower())
    return item, item


def _holds_a_secret(arguments: Any) -> bool:
    return any(secrets.is_secret(*pair) for pair in secrets.pairs(list(map(str, arguments))))
