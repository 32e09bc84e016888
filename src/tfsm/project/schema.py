"""Each setting, declared once: its type, default, comment, check and flag.

The template's tfsm.toml is written from this file. It imports only the standard library, as the
command line is built from it before anything is installed.
"""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from tfsm.hook.protocol import findings
from tfsm.hook.protocol.options import JOB_VERBS, LOCAL_VERBS
from tfsm.project import hyperparameters
from tfsm.project.versions import DEFAULT, OLDEST, VERSIONS


@dataclass(frozen=True)
class Rule:
    pattern: str
    in_words: str

    def allows(self, text: str) -> bool:
        return bool(re.fullmatch(self.pattern, text))


ANY_TEXT = Rule("(?s).*", "text")


@dataclass(frozen=True)
class Setting:
    default: Any  # its type is the one that tfsm.toml must give
    comment: str
    rule: Rule  # for a text, a list's items or a table's keys
    limits: tuple[float, float] | None = None
    verbs: tuple[str, ...] = ()  # that have it as a flag


def _setting(default: object, comment: str, rule: Rule = ANY_TEXT, **more: Any) -> Any:
    return field(metadata={"setting": Setting(default, comment, rule, **more)})


def _one_of(*words: str) -> Rule:
    *others, last = (f'"{word}"' for word in words)
    return Rule("|".join(words), f"{', '.join(others)} or {last}")


@dataclass(frozen=True)
class Settings:
    project: Path
    script: Path = _setting(
        "training/mnist_tf2.py",
        'The entry script, inside the source folder, or a module such as "acme.train".',
        verbs=JOB_VERBS,
    )
    arguments: list[str] = _setting(
        [], 'Its command line after the hyperparameters, word for word, as in ["fit", "--amp"].'
    )
    source: Path = _setting("training", "The folder that SageMaker gets as your code.")
    requirements: Path = _setting(
        "",
        "The list of its packages, or a pyproject.toml. Empty takes the source folder's "
        "requirements.txt.",
    )
    libraries: list[Path] = _setting([], "More folders to import from, also outside the project.")
    include: list[str] = _setting(
        [], 'Files that git ignores and a job needs all the same, such as ["assets/*.txt"].'
    )
    checkpoints: Path | None = _setting(
        "",
        "A folder of checkpoints that all local runs share. Empty gives each run its own.",
    )
    sdk2: str = _setting(
        "auto",
        'Give the arguments and variables of SDK 2\'s estimator: "yes", "no", or "auto" if the '
        "script uses them.",
        _one_of("auto", "yes", "no"),
    )
    framework_version: str = _setting(
        "",
        f"The TensorFlow of the image and of the process target. Empty takes {DEFAULT}.",
        Rule(
            rf"(({'|'.join(map(re.escape, VERSIONS))})(\.\d+)?)?",
            f'a version from "{OLDEST}" to "{DEFAULT}"',
        ),
    )
    keras2: bool = _setting(False, "Run a script that was written for Keras 2, on tf-keras.")

    target: str = _setting(
        "container",
        '"container" is SageMaker local mode; "process" needs no Docker.',
        _one_of("container", "process"),
        verbs=LOCAL_VERBS,
    )
    image: str = _setting(
        "sagemaker",
        '"sagemaker" (AWS\'s), "slim" (built here), a path to a Dockerfile, or an image reference.',
        Rule(r"[^\s-].*", '"sagemaker", "slim", a path to a Dockerfile or an image reference'),
        verbs=JOB_VERBS,
    )
    gpu: bool = _setting(False, "Use AWS's GPU image and this machine's NVIDIA GPUs.")
    instances: int = _setting(1, "The number of hosts.", limits=(1, 256), verbs=JOB_VERBS)
    shm_size: str = _setting(
        "2g",
        "The size of /dev/shm in each container.",
        Rule(r"[1-9]\d*[kmgKMG][bB]?", 'a size such as "512m" or "2g"'),
    )
    aws_credentials: bool = _setting(False, "Hand your AWS credentials to the container.")
    ec2_role: bool = _setting(
        False, "On an EC2 machine, let the container use that machine's role."
    )
    keep_warm: float = _setting(
        0.0,
        "Minutes that a spare container waits for the next run, with TensorFlow imported. "
        "0 is off.",
        limits=(0, 1440),
    )

    debugger: str = _setting(
        "pydevd",
        '"pydevd" is for Debug in any IDE. "debugpy" waits for a DAP client to attach.',
        _one_of("pydevd", "debugpy"),
        verbs=("debug",),
    )
    pycharm_build: str = _setting(
        "",
        "The IDE's build number from Help > About, if the one found is wrong.",
        Rule(r"([A-Za-z]{2}-)?(\d{3}(\.\d+)*|20\d\d\.\d(\.\d+)*)|", 'like "253.33813.30"'),
    )
    nan_guard: bool = _setting(
        True, "Under Debug, stop at the first NaN or Inf, and at any other finding."
    )
    rules_off: list[str] = _setting(
        [], 'Rules to leave out, such as ["unscaled-inputs"].', _one_of(*findings.RULES)
    )
    record: bool = _setting(
        True,
        "Save a failing step, with its batch, for `tfsm debug --replay`. In the cloud too.",
    )
    record_mb: int = _setting(2048, "The size limit of one record, in MB.", limits=(1, 2**20))
    monitor: bool = _setting(
        True, "Report stalls and growing memory, and answer `tfsm status`. In the cloud too."
    )
    symbolic_stops: bool = _setting(
        False, "Also stop while TensorFlow traces a graph, when tensors have shapes but no values."
    )

    role: str = _setting("", "For `tfsm submit`: the IAM role that the job runs as.")
    region: str = _setting(
        "",
        "For `tfsm submit`: the AWS region. Empty takes your AWS profile's.",
        Rule(r"([a-z]+(-[a-z]+)+-\d+)?", 'a region such as "eu-west-1"'),
    )
    bucket: str = _setting(
        "",
        'For `tfsm submit`: where in S3 files go, as "bucket" or "bucket/prefix". Empty takes '
        "the default.",
    )
    job_prefix: str = _setting(
        "", "For `tfsm submit`: the start of each job's name, by which `tfsm jobs` finds it."
    )
    cloud_checkpoints: str = _setting(
        "own",
        'For `tfsm submit`: each job has its "own" checkpoints, or all have one "shared" folder.',
        _one_of("own", "shared"),
    )
    fast_file: list[str] = _setting(
        [], 'For `tfsm submit`: channels to stream from S3 and not copy first, such as ["train"].'
    )
    instance_type: str = _setting(
        "ml.m5.xlarge",
        "For `tfsm submit`: the instance type.",
        Rule(r"ml\.[\w-]+\.\w+", 'an instance type such as "ml.m5.xlarge"'),
        verbs=("submit",),
    )
    max_hours: float = _setting(
        24.0,
        "For `tfsm submit`: SageMaker stops the job after this many hours.",
        limits=(0.01, 672),
    )

    channels: dict[str, str] = _setting(  # once loaded, an absolute path or an s3:// address
        {},
        "Data, as a folder or an s3:// prefix. The script finds `train` in $SM_CHANNEL_TRAIN.",
        Rule(
            r"(?ai)(?!code$|sm.drivers$|tfsm)\w[\w.-]{0,63}",
            "use letters, digits, _, - and ., but not code, sm_drivers or tfsm*",
        ),
    )
    hyperparameters: dict[str, str] = _setting(
        {},
        "Passed to the script as `--name value`, as typed.",
        Rule(hyperparameters.NAME.pattern, "use no spaces, no = and no leading -"),
    )
    environment: dict[str, str] = _setting(
        {},
        "Environment variables for the script.",
        Rule(r"[A-Za-z_][A-Za-z0-9_]*", "use letters, digits and _"),
    )
    secrets: dict[str, str] = _setting(
        {},
        'Secret variables, as NAME = "its name in Secrets Manager". A local run takes your $NAME.',
        Rule(r"[A-Za-z_][A-Za-z0-9_]*", "use letters, digits and _"),
    )
    tags: dict[str, str] = _setting(
        {}, "For `tfsm submit`: tags on the job.", Rule(r".+", "it must not be empty")
    )
    sagemaker: dict[str, Any] = _setting(  # `tfsm submit` checks it
        {}, "For `tfsm submit`: a table named sagemaker passes any field of CreateTrainingJob."
    )
    module: str = ""  # the script's name, if it runs as `python -m` would run it

    @property
    def image_version(self) -> str:
        """The TensorFlow that a ready-made image has."""
        return self.framework_version or DEFAULT

    @property
    def has_ready_image(self) -> bool:
        """It is AWS's or ours, so its Python and its packages are known."""
        return self.image in ("sagemaker", "slim")

    @property
    def code_folders(self) -> list[str]:
        """The source and the libraries, from the project if they are on its drive."""
        return [
            Path(
                os.path.relpath(f, self.project) if f.drive == self.project.drive else f
            ).as_posix()
            for f in (self.source, *self.libraries)
        ]


DECLARED: dict[str, Setting] = {
    each.name: each.metadata["setting"] for each in fields(Settings) if each.metadata
}
DEFAULTS = {name: setting.default for name, setting in DECLARED.items()}
