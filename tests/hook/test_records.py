"""Record a failure with no debugger, and open it in another process."""

import json
import re
import zipfile

import numpy as np
import pytest

from stand_ins import hook_run
from stand_ins.hook_run import SCRIPTS
from stand_ins.launch import line_of
from stand_ins.verdicts import CHECK
from tfsm.hook.protocol import record

pytestmark = pytest.mark.slow
SCRIPT = SCRIPTS / "recorded.py"
RECORDS = {"debug": False, "record": True, "record_mb": 10, "keeps_xla": True}
HAS_THE_ZERO = "float(x[3, 1]) == 0"
# The rule, the step, the line, and what is true at the stop.
FAILURES = {
    "fit": ("nan", 120, "log", HAS_THE_ZERO),
    "loop_gradient": ("nan", 120, "root", HAS_THE_ZERO),
    "diverges": ("divergence", 122, "diverges", "tfsm.history['learning_rate'][-1] == 1"),
}
# FAILURES come late, when the recorder has dropped its first steps. These need not.
EARLY = {"bad": "12"}
ON_ONE_VERSION = {
    "second_fit": ("nan", 42, "log", HAS_THE_ZERO),
    "graph_loop": ("nan", 12, "log", HAS_THE_ZERO),
    "graph_error": ("error", 12, "gather", "int(index[3]) == 5"),
    "xla": ("nan", 12, "log", HAS_THE_ZERO),
    "xla_loop": ("nan", 12, "log", HAS_THE_ZERO),
    "eager_fit": ("nan", 12, "log", HAS_THE_ZERO),
    "applied_outside": ("nan", 12, "root", HAS_THE_ZERO),
    "mirrored": ("nan", 12, "log", HAS_THE_ZERO),
    "on_batch": ("nan", 12, "log", "tfsm.batch[0][3, 1] == 0"),
    "two_players": ("nan", 12, "log", HAS_THE_ZERO),
    "sliced": ("nan", 12, "sliced", "start == 11 * ROWS"),
    "sliced_locals": ("nan", 12, "cut", "x[start + 3, 1] == 0"),
    "on_self": ("nan", 12, "self", "self.temperature == 0"),
    "mapped_from_disk": ("nan", 12, "log", HAS_THE_ZERO),
    "one_buffer": ("nan", 12, "log", HAS_THE_ZERO),
    "from_an_iterator": ("nan", 12, "log", HAS_THE_ZERO),
    "resumed": ("nan", 12, "log", HAS_THE_ZERO),
    "words": ("nan", 12, "words", "float(lengths[3, 0]) == 0"),
    "python_error": ("error", 12, "raise", HAS_THE_ZERO),
    "tracing_error": ("short-batch", 12, "reshape", "len(x) == 7"),
    "first_trace_error": ("no-gradient", 1, "round", "len(v) == ROWS"),
    "diverges_at_once": ("divergence", 2, "update", "tfsm.history['loss'][0] > 0"),
}


def run(folder, scenario, *marks, arguments=(), **fields):
    """Each run of a test has a seed of its own, so a replay cannot draw what was recorded."""
    number = len(list(folder.iterdir()))
    (folder := folder / str(number)).mkdir()
    places = [f"# at: {mark}\n" for mark in marks]
    given = {"scenario": scenario, "seed": str(number), **dict(arguments)}
    launch = hook_run.start(folder, SCRIPT, *places, hyperparameters=given, **fields)
    launch.records = lambda: sorted((folder / record.FOLDER).glob(record.PATTERN))
    return launch


def recorded(folder, scenario, **fields):
    launch = run(folder, scenario, **RECORDS | fields)
    launch.ends(int("error" in scenario), "tfsm debug --replay test")
    return launch.records()[-1]


def replay(folder, file, *marks, fixed=False, arguments=(), **fields):
    manifest = record.read(file)
    step = manifest["takes"][manifest["failing"]]["step"]
    given = {"fixed": "1"} if fixed else dict(arguments)
    asked = {"replay": str(file), "from_step": step, "on_nan": "fail", "all_rules": False}
    outcomes = [
        json.loads(f.read_text()) for f in folder.glob(f"*/{record.outcome_name(manifest)}")
    ]
    asked |= {"edits": list(given), "outcomes": outcomes} | fields
    given |= {name: text for name, text in manifest["hyperparameters"].items() if name == "bad"}
    return run(folder, manifest["hyperparameters"]["scenario"], *marks, arguments=given, **asked)


def last_line(launch, status):
    return launch.ends(status).output.splitlines()[-1]


def check(folder, scenario, expected, tensorflow, arguments=()):
    rule, step, mark, truth = expected
    file = recorded(folder, scenario, tensorflow=tensorflow, arguments=arguments)
    before = file.read_bytes()
    opened = replay(folder, file, tensorflow=tensorflow)
    stop = opened.next_stop()
    assert (stop.file, stop.line) == (SCRIPT, line_of(SCRIPT, f"# at: {mark}\n")), opened.output
    assert stop.evaluate("tfsm.step, tfsm.finding.rule") == repr((step, rule)), opened.output
    assert stop.evaluate(f"bool({truth})") == "True"
    stop.resume()
    assert "The failure is still there" in last_line(opened, 1)
    mended = replay(folder, file, fixed=True, debug=False, tensorflow=tensorflow)
    assert "The failure is gone" in last_line(mended, 0)
    assert file.read_bytes() == before
    return opened


@pytest.mark.parametrize("scenario", FAILURES)
def test_a_failure_opens_on_its_line_and_a_fix_shows(tmp_path, tensorflow, scenario):
    check(tmp_path, scenario, FAILURES[scenario], tensorflow)


@pytest.mark.parametrize("scenario", ON_ONE_VERSION)
def test_so_does_one_in_any_other_kind_of_step(tmp_path, scenario):
    length = () if scenario == "diverges_at_once" else EARLY  # a divergence takes longer to show
    opened = check(tmp_path, scenario, ON_ONE_VERSION[scenario], "2.21", length)
    assert scenario != "second_fit" or "Epochs of the first: 1\n" in opened.output


@pytest.mark.parametrize("scenario", ["fit", "loop"])
def test_from_an_earlier_step_it_comes_to_the_same_bits(tmp_path, scenario):
    """The replay has another seed, so all of this comes from the record."""
    file = recorded(tmp_path, scenario)
    manifest, arrays = record.read(file), np.load(file, allow_pickle=False)
    *_, latest = (take for take in manifest["takes"] if take["variables"])
    saved = zip(manifest["variables"], latest["variables"])  # noqa: B905
    [kernel] = [arrays[name] for v, name in saved if v["is_weight"] and v["shape"] == [4, 8]]
    first = max(latest["step"] - 2, manifest["takes"][0]["step"])
    opened, steps = replay(tmp_path, file, "layer", from_step=first), []
    for stop in opened.stops():
        steps.append(int(stop.evaluate("tfsm.step")))
        if steps.count(latest["step"]) == 1 and steps[-1] == latest["step"]:
            [now] = re.findall(r"\w{256}", stop.evaluate(KERNEL_IN_HEX))
            assert now == kernel.tobytes().hex()
    assert stop and first <= latest["step"] and steps == [*range(first, 121), 120]
    opened.ends(1)


KERNEL_IN_HEX = "[w.numpy().tobytes().hex() for w in tfsm.weights.values() if w.shape == (4, 8)][0]"


def test_the_loops_own_locals_are_the_recorded_ones(tmp_path):
    opened = replay(tmp_path, recorded(tmp_path, "graph_loop"))
    stop = opened.next_stop()
    frames = "[f.frame.f_locals for f in __import__('inspect').stack() if f.function == 'loop']"
    assert (
        stop.evaluate(f"[(f['number'], float(f['x'][3, 1])) for f in {frames}]") == "[(120, 0.0)]"
    )


@pytest.mark.parametrize("scenario", ["sound_xla", "diverges_mildly", "sound_loop"])
def test_recording_changes_no_weight(tmp_path, scenario):
    seeded = {"arguments": {"seed": "1"}}
    runs = (run(tmp_path, scenario, **seeded, **fields) for fields in (RECORDS, {"debug": False}))
    watched, bare = (launch.ends(0).output for launch in runs)
    assert re.findall("Weights: .*", watched) == re.findall("Weights: .*", bare) != []
    assert ("--replay" in watched) == ("diverges" in scenario)
    assert ("XLA: True" in watched) == ("xla" in scenario)


def test_an_early_divergence_leaves_room_for_a_later_nan(tmp_path):
    launch = run(tmp_path, "diverges_then_nan", **RECORDS).ends(0, "(step 7 is now test@7)")
    found = [record.read(file)["finding"] for file in launch.records()]
    assert [(each["rule"], each["step"]) for each in found] == [("divergence", 7), ("nan", 120)]
    stop = replay(tmp_path, launch.records()[1]).next_stop()
    assert stop.line == line_of(SCRIPT, "# at: log\n")
    stop.resume()
    touched = replay(tmp_path, launch.records()[0], debug=False, edits=["a comment"])
    assert "still there: Training diverged at step 7" in last_line(touched, 1)


def test_a_debugged_run_has_its_record_by_the_stop(tmp_path):
    launch = run(tmp_path, "loop", arguments=EARLY, record=True, record_mb=10)
    launch.next_stop()
    [file] = launch.records()
    launch.close()
    assert "still there" in last_line(replay(tmp_path, file, debug=False), 1)


def test_a_failure_that_does_not_recur_still_stops_at_its_step(tmp_path):
    opened = replay(tmp_path, recorded(tmp_path, "fit"), arguments={"fixed": "1"}, edits=[])
    stop = opened.next_stop()
    assert stop.line == line_of(SCRIPT, "# at: fit\n")
    shown = "tfsm.step, tfsm.finding.rule, float(tfsm.batch[0][3, 1]), bool(tfsm.loss > 0)"
    assert stop.evaluate(shown) == "(120, 'nan', 0.0, True)"
    stop.resume()
    assert "did not recur" in opened.ends(1, "It arose in the forward pass, in op Log").output


@pytest.mark.parametrize("scenario", ["fit", "graph_loop"])
def test_a_model_that_no_longer_fits_gets_one_line(tmp_path, scenario):
    file = recorded(tmp_path, scenario, arguments=EARLY)
    opened = replay(tmp_path, file, arguments={"width": "9"}, debug=False)
    line = last_line(opened, 1)
    assert "no longer fits" in line and "kernel is float32 (4, 9), and was float32 (4, 8)" in line


def test_a_fix_counts_only_once_the_recorded_code_has_failed_in_a_replay(tmp_path):
    file = recorded(tmp_path, "loop", arguments=EARLY)
    unproven = last_line(replay(tmp_path, file, fixed=True, debug=False), 1)
    assert "cannot tell" in unproven and "not yet been seen to fail" in unproven
    replay(tmp_path, file, debug=False).ends(1, "still there")
    replay(tmp_path, file, arguments={"fixed": "1"}, edits=[], debug=False).ends(1, "did not recur")
    by_chance = last_line(replay(tmp_path, file, fixed=True, debug=False), 1)
    assert "cannot tell" in by_chance and "did not recur either" in by_chance


def test_nor_if_the_step_has_not_had_the_recorded_batch(tmp_path):
    file = recorded(tmp_path, "renamed", arguments=EARLY)
    replay(tmp_path, file, debug=False).ends(1, "still there")
    verdict = last_line(replay(tmp_path, file, fixed=True, debug=False), 1)
    assert "cannot tell" in verdict and "`argument rows` from the script" in verdict


def test_several_steps_in_a_call_keep_their_speed_and_the_record_says_what_it_lacks(tmp_path):
    launch = run(tmp_path, "several_steps_a_call", arguments=EARLY, **RECORDS)
    launch.ends(0, "at step 8. Its record lacks the batch, as steps_per_execution")
    verdict = last_line(replay(tmp_path, launch.records()[0], fixed=True, debug=False), 1)
    assert "cannot tell" in verdict and "lacks the batch" in verdict
    checked = run(tmp_path, "several_steps_a_call", arguments=EARLY, **RECORDS | CHECK).ends(1)
    replay(tmp_path, checked.records()[0], debug=False).ends(
        1, "still there: NaN reached the weight"
    )


def test_a_gradients_nan_is_put_down_to_its_own_step_once_the_script_has_ended(tmp_path):
    launch = run(tmp_path, "fit_gradient", arguments=EARLY, **RECORDS).ends(0)
    assert f"at step 12, at recorded.py:{line_of(SCRIPT, '# at: root')}." in launch.said[-1]
    [file] = launch.records()
    assert file.stem.endswith("step-12")
    replay(tmp_path, file, debug=False).ends(1, "still there: NaN reached the weight")


def test_a_file_that_the_script_has_written_is_no_source(tmp_path):
    (source := tmp_path / "source").mkdir()
    (source / "settings.json").write_text("{}")
    (script := source / "script.py").write_text(
        "import tensorflow as tf\n"
        "weight = tf.Variable(-1.0)\n"
        "with tf.GradientTape() as tape:\n"
        "    loss = tf.sqrt(weight)\n"
        "tape.gradient(loss, weight)\n"
        "open('results.json', 'w').write('{}')\n"
    )
    hashes = dict.fromkeys(["script.py", "settings.json", "results.json"], "0")
    hook_run.start(tmp_path, script, hashes=hashes, **RECORDS).ends(0)
    [file] = tmp_path.glob(f"*/{record.PATTERN}")
    assert list(record.read(file)["sources"]) == ["script.py", "settings.json"]


@pytest.mark.parametrize(
    ("scenario", "lacks"), [("sliced_locals", 0), ("gathered", 1), ("chosen_in_the_block", 1)]
)
def test_a_record_holds_batches_and_never_all_of_the_data(tmp_path, scenario, lacks):
    file = recorded(tmp_path, scenario, arguments=EARLY)
    with np.load(file) as arrays:
        shapes = [arrays[name].shape for name in arrays if name != record.MANIFEST]
    assert max(shape[0] for shape in shapes if shape) <= 16
    assert bool(record.read(file)["lacks"]) == lacks
    replay(tmp_path, file, debug=False).ends(1, "still there")


def test_a_record_holds_no_secret_and_no_pickle(tmp_path):
    secret = {"environment": {"HF_TOKEN": "hf_abcdef"}}
    given = {"api-key": "k-123456", "url": "https://me:pw@x", "same": "hf_abcdef", "tokens": "9"}
    file = recorded(tmp_path, "words", arguments=given, **secret)
    assert not re.search(b"hf_abcdef|k-123456|me:pw", file.read_bytes())
    with zipfile.ZipFile(file) as archive:
        manifest = json.loads(archive.read(record.MANIFEST), parse_constant=pytest.fail)
    assert manifest["hyperparameters"] == {"scenario": "words", "seed": "0", "tokens": "9"}
    arrays = np.load(file, allow_pickle=False)
    assert all(arrays[name].dtype != object for name in arrays if name != record.MANIFEST)


@pytest.mark.parametrize(
    ("scenario", "fields", "cause"),
    [
        ("fit", {"record_mb": 1, "arguments": {"width": "40000"}}, "which is over record_mb"),
        ("full_disk", {}, "could not be recorded: File too large"),
        ("broken_recorder", {}, "The recorder has failed"),
    ],
)
def test_a_recorder_that_cannot_work_says_so_once(tmp_path, scenario, fields, cause):
    launch = run(tmp_path, scenario, **RECORDS | fields).ends(0, "Weights: ")
    [line] = [line for line in launch.output.splitlines() if "record" in line.split(", at ")[0]]
    assert cause in line and "goes on as it would have" in line
    assert not list(tmp_path.glob(f"*/{record.FOLDER}/*"))


def test_a_cloud_jobs_reason_is_its_finding(tmp_path):
    launch = run(tmp_path, "graph_error", command="submit", **RECORDS).ends(1)
    line = line_of(SCRIPT, "# at: gather\n")
    reason = f"The step failed at step 120, at recorded.py:{line}. indices[3] = 5 is not in [0, 2)."
    assert (tmp_path / "0/failure").read_text() == reason
    assert "tfsm debug --replay" in launch.output.splitlines()[-1]


def test_a_script_can_still_profile_itself(tmp_path):
    launch = run(tmp_path, "profiled", **RECORDS).ends(0, "tfsm debug --replay")
    assert "Profiled calls of a layer: True" in launch.output
