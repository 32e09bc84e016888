"""A sound program does under `train`, `--check` and Debug what it does under plain Python.

The programs are the functions of unusual.py, and those that combined.py draws from a seed. Only the
selected ones run, so `-k "predict_twice and 2.21"` is quick. TFSM_TEST_SEEDS=200 draws more.
"""

import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from stand_ins import hook_run
from stand_ins.environments import python_with
from stand_ins.hook_run import SCRIPTS
from stand_ins.launch import line_of

pytestmark = pytest.mark.slow
SCRIPT = SCRIPTS / "differential.py"
MARK = (SCRIPTS / "observed.py", "# at: layer")
PROGRAMS = [
    *re.findall(r"(?m)^def ([a-z]\w+)", (SCRIPTS / "unusual.py").read_text(encoding="utf-8")),
    *(f"seed_{seed}" for seed in range(int(os.environ.get("TFSM_TEST_SEEDS", 20)))),
]
FIRST = "ordinary_fit"  # in every run, so that Debug has a stop and --check a step to examine
PER_RUN = 40  # many more would outlast a Launch's patience
# The environment, its variables, and the start of the names that it cannot run.
TENSORFLOWS = {
    "2.21": ("2.21", {}, "keras2_"),
    "2.15": ("2.15", {}, "keras3_"),
    "tf-keras": ("2.21", {"TF_USE_LEGACY_KERAS": "1"}, ("keras3_", "keras2_tensorboard")),
}
MODES = {
    "train": {"debug": False, "keeps_xla": True},
    "check": {"debug": False, "check": True, "all_rules": True, "on_nan": "fail"},
    "debug": {},
}
# One worker takes all tests that share runs. conftest.py sees to that for the rarer TensorFlows.
GROUPS = {
    name: [pytest.mark.xdist_group("differential")] * (name == "2.21") for name in TENSORFLOWS
}
CASES = [
    pytest.param(tensorflow, program, marks=GROUPS[tensorflow])
    for tensorflow, (_, _, impossible) in TENSORFLOWS.items()
    for program in PROGRAMS
    if not program.startswith(impossible)
]


@dataclass
class Run:
    """One process, which has run several programs."""

    output: str
    status: int
    stops: tuple = ()  # each with its program, file and line
    diagnostics: str = ""

    def output_of(self, program):
        return self.output.partition(f"Start of {program}\n")[2].partition("Start of ")[0]

    def result_of(self, program):
        found = re.search(f"Result of {program}: (.*)", self.output)
        assert found, f"The run ended with {self.status} before that.\n{self.output[-5000:]}"
        return json.loads(found[1], parse_constant=str)  # a NaN would differ from itself


def is_finite(program):
    return not program.startswith("nonfinite_")


def run_plainly(tensorflow, programs):
    version, variables, _ = TENSORFLOWS[tensorflow]
    as_the_hook_has = {"TF_NUM_INTRAOP_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    ended = subprocess.run(
        [python_with(version), "-uB", SCRIPT, "--programs", ",".join(programs)],
        env=os.environ | as_the_hook_has | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    return Run(ended.stdout.decode(errors="replace"), ended.returncode)


def run_with_the_hook(tensorflow, mode, programs, folder):
    version, variables, _ = TENSORFLOWS[tensorflow]
    launch = hook_run.start(
        folder,
        SCRIPT,
        *[MARK] * (mode == "debug"),
        tensorflow=version,
        cold=bool(variables),  # TensorFlow reads them as it is imported
        environment=variables,
        hyperparameters={"programs": ",".join(dict.fromkeys([FIRST, *programs]))},
        monitor=True,
        record=True,
        record_mb=99,
        **MODES[mode],
    )
    stops = tuple(
        (re.findall(r"Start of (\w+)", launch.output)[-1], stop.file, stop.line)
        for stop in (launch.stops() if launch.ide else ())
    )
    status, log = launch.status, folder / "diagnostics.log"
    return Run(launch.output, status, stops, log.read_text() if log.exists() else "")


class Runs:
    """Starts a run when a test first needs it, with the programs of other selected tests too."""

    def __init__(self, cases, folders):
        self._cases, self._folders, self._runs = cases, folders, {}

    def plain(self, tensorflow, program, backwards=False):
        key = (tensorflow, "backwards" if backwards else "plain")
        if (*key, program) not in self._runs:
            programs = self._selected(tensorflow=tensorflow)
            run = run_plainly(tensorflow, programs[::-1] if backwards else programs)
            self._runs |= {(*key, each): run for each in programs}
        return self._runs[(*key, program)]

    def hooked(self, tensorflow, mode, program):
        key = (tensorflow, mode)
        if (*key, program) not in self._runs:
            # One with a NaN runs alone: the hook may watch less after it, and --check may fail.
            selected = self._selected(tensorflow=tensorflow, mode=mode)
            waiting = [each for each in selected if (*key, each) not in self._runs]
            shared = [each for each in waiting if is_finite(each) and is_finite(program)]
            others = [each for each in shared if each != program][: PER_RUN - 1]
            folder = self._folders.mktemp(mode)
            run = run_with_the_hook(tensorflow, mode, [program, *others], folder)
            # If one program ends the process, those after it get another.
            started = [each for each in others if f"Start of {each}\n" in run.output]
            self._runs |= {(*key, each): run for each in [program, *started]}
        return self._runs[(*key, program)]

    def all_hooked(self, tensorflow, mode):
        programs = self._selected(tensorflow=tensorflow, mode=mode)
        return {program: self.hooked(tensorflow, mode, program) for program in programs}

    def _selected(self, **wanted):
        names = {
            case.get("program", FIRST) for case in self._cases if wanted.items() <= case.items()
        }
        return sorted(names, key=PROGRAMS.index)


@pytest.fixture(scope="session")
def runs(request, tmp_path_factory):
    tests = [test for test in request.session.items if test.path == Path(__file__)]
    return Runs([test.callspec.params for test in tests], tmp_path_factory)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("tensorflow", "program"), CASES)
def test_the_hook_changes_nothing(runs, tensorflow, program, mode):
    plain, run = runs.plain(tensorflow, program), runs.hooked(tensorflow, mode, program)
    expected, seen = plain.result_of(program), run.result_of(program)
    output = run.output_of(program)
    assert expected["error"] is None, plain.output_of(program)
    assert seen["error"] is None, output
    if expected.get("xla") and mode != "train":
        assert "tfsm: XLA is off" in run.output
    else:
        assert seen == expected, output
    if is_finite(program):
        # Many programs share a process, whose memory may well grow.
        alarm = (
            "tfsm: (?!The run took|Note: Memory)" if mode == "train" else "To turn this rule off"
        )
        assert not re.search(alarm, output), output
        stops = {(file, line) for name, file, line in run.stops if name == program}
        assert stops <= {(MARK[0], line_of(*MARK))}, output


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("tensorflow", [pytest.param(name, marks=GROUPS[name]) for name in GROUPS])
def test_the_runs_end_well(runs, tensorflow, mode):
    """Those of the selected programs. What holds for a whole process would fail each of them."""
    for program, run in runs.all_hooked(tensorflow, mode).items():
        assert not run.diagnostics, run.diagnostics
        may_fail = mode == "check" and not is_finite(program)
        assert run.status in ({0, 1} if may_fail else {0}), run.output[-5000:]
        assert ((FIRST, MARK[0], line_of(*MARK)) in run.stops) == (mode == "debug")


@pytest.mark.parametrize(("tensorflow", "program"), CASES)
def test_plain_python_agrees_with_itself(runs, tensorflow, program):
    """Whatever ran before in the process. Otherwise a difference above would prove nothing."""
    first, second = runs.plain(tensorflow, program), runs.plain(tensorflow, program, backwards=True)
    assert first.result_of(program)["error"] is None, first.output_of(program)
    assert second.result_of(program) == first.result_of(program)
