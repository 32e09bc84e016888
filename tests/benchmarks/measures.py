"""Each function takes one round of samples: ours and the rivals', in turn."""

import os
import random
import re
import shutil
import statistics
import time
from contextlib import suppress

import psutil

from benchmarks import running
from benchmarks.workbench import SCRIPT, SCRIPTS, bare_container, closing, recipe
from stand_ins.debug_server import DebugServer
from stand_ins.launch import wait_until
from stand_ins.project import WAYS, pydevd_folder

FIRST = (SCRIPT, "return parser.parse_known_args()")
IDLE_PERCENT = 15
TURNS = 6  # that are measured
LARGE = ["dense", "embedding", "frozen", "eager"]
QUICK = ["tiny graph", "table", "100 in a call"]
RECORDED = dict.fromkeys([*LARGE, "small conv"], "step") | {"small dense": "epoch"}
RECORDED |= dict.fromkeys(QUICK, "100 steps")


def await_idle_machine():
    """A spare is still importing TensorFlow for some time after it is offered."""
    wait_until(lambda: psutil.cpu_percent(0.7) < IDLE_PERCENT)


def time_to_stop(start):
    await_idle_machine()
    began = time.perf_counter()
    with start() as launch:
        launch.next_stop(seconds=300)
        return time.perf_counter() - began


def click(bench):
    samples = {}
    await_idle_machine()
    began = time.perf_counter()
    with bare_container("-c", "import tensorflow; print('Imported')") as bare:
        bare.wait_for("Imported")
        samples["bare container"] = time.perf_counter() - began
        bare.ends(0)
    rival = bench.new_project()
    samples["recipe"] = time_to_stop(lambda: recipe(rival, FIRST))

    project = bench.new_project()
    project.tfsm("doctor").ends(0)  # as after any first command, tfsm/ has its .pyc files
    ways = {"click": project.debug, "click under pydevd": project.click_debug}
    for name, start in ways.items():
        samples[f"first {name}"] = time_to_stop(lambda s=start: closing(s(breakpoints=[FIRST])))
    project.set(keep_warm=5)
    time_to_stop(lambda: closing(project.debug(breakpoints=[FIRST])))
    for name, start in ways.items():
        wait_until(lambda: list(project.folder.glob(".tfsm/runs/*/reservation.json")))
        project.edit(SCRIPT, "\n\n", "\n\n# An edit\n")
        samples[f"next {name}"] = time_to_stop(lambda s=start: closing(s(breakpoints=[FIRST])))
    project.tfsm("clean").ends(0)
    return samples


def ways(bench):
    """Each in a project of its own, as a spare container holds one debugger."""

    def timed(way, project):
        return time_to_stop(lambda: closing(WAYS[way](project, breakpoints=[FIRST])))

    projects, samples = {way: bench.new_project() for way in WAYS}, {}
    for way, project in random.sample(list(projects.items()), len(projects)):
        project.tfsm("doctor").ends(0)
        samples[f"debugger's start, {way}"] = start = _time_to_first_line(way, project)
        samples[f"first, {way}"] = timed(way, project) - start
        project.set(keep_warm=5)
        timed(way, project)
        wait_until(lambda p=project: list(p.folder.glob(".tfsm/runs/*/reservation.json")))
        samples[f"next, {way}"] = timed(way, project) - start
        project.tfsm("clean").ends(0)
    project = bench.new_project()
    project.tfsm("doctor").ends(0)
    project.env["TFSM_CACHE_DIR"] = str(cache := bench.new_folder())
    shutil.copytree(pydevd_folder().parent, cache / "debuggers")
    start = samples["debugger's start, debug-server"]
    samples["first, with the copy of the sources"] = timed("debug-server", project) - start
    return samples


def _time_to_first_line(way, project):
    """What the IDE's debugger takes before it runs any program."""
    original = (project / "tfsm/__main__.py").read_text()
    project.write("tfsm/__main__.py", "print('Started', flush=True)")
    start = (lambda p: p.click_run("Launcher for debugpy")) if way == "attach" else WAYS[way]
    await_idle_machine()
    began = time.perf_counter()
    launch = start(project)
    launch.wait_for("Started")
    seconds = time.perf_counter() - began
    launch.ends(0).close()
    project.write("tfsm/__main__.py", original)
    return seconds


def _project_with(bench, script):
    project = bench.new_project()
    project.tfsm("doctor").ends(0)
    shutil.copy(SCRIPTS / script, project / SCRIPT)
    return project


def _bare(project, *arguments):
    mount = [f"--volume={project.folder}:/project:ro", "--env=SM_CHANNEL_TRAIN=/project/data"]
    return bare_container(f"/project/{SCRIPT}", *arguments, options=mount)


def mobilenet(bench):
    def time_to_end(start):
        await_idle_machine()
        began = time.perf_counter()
        with start() as launch:
            launch.wait_for("Trained")
            return time.perf_counter() - began

    project = _project_with(bench, "mobilenet.py")
    in_loss = [(SCRIPT, "# in the loss")]
    return {
        "MobileNet, bare": time_to_end(lambda: _bare(project)),
        "MobileNet, click": time_to_end(lambda: closing(project.click_debug())),
        "MobileNet, to its loss": time_to_stop(
            lambda: closing(project.click_debug(breakpoints=in_loss))
        ),
    }


def epoch(bench):
    return _in_turns(bench, ["small dense"], "epoch") | _in_turns(bench, ["small conv"], "step")


def large(bench):
    return _in_turns(bench, LARGE, "step")


def recording(bench):
    project, samples = _project_with(bench, "turns.py"), {}
    for kind, unit in RECORDED.items():
        words = ["--", "--kind", kind, "--turns", "2", "--turn"]
        with (
            _bare(project, *words[1:], "0") as bare,
            closing(project.tfsm("train", *words, "1")) as train,
        ):
            samples |= _take_turns({"beside": bare, "recording": train}, kind, unit, 2 * TURNS)
    return samples


def start(bench):
    """Most runs under Debug are short."""
    project, at_end = _project_with(bench, "once.py"), [(SCRIPT, "# at the end")]
    ways, found = (
        {
            "bare": lambda: _bare(project, "start"),
            "Debug": lambda: closing(project.debug("--", "start", breakpoints=at_end)),
        },
        {},
    )
    for way, launch in [*ways.items()] * 5:  # half a second is easily disturbed
        await_idle_machine()
        with launch() as run:
            run.wait_for("first 50 steps")
            for name, value in _figures(run, way).items():
                found.setdefault(name, []).append(value)
    samples = {name: statistics.median(values) for name, values in found.items()}
    project = _project_with(bench, "turns.py")
    words = ["--", "--kind", "small dense", "--turns", "2", "--turn"]
    with (
        _bare(project, *words[1:], "0") as bare,
        closing(project.debug(*words, "1", breakpoints=at_end)) as debugged,
    ):
        runs = {"bare": bare, "Debug": debugged}
        return samples | _take_turns(runs, "first 10 s:", "an epoch", 5, is_cold=True)


def memory(bench):
    project, samples = _project_with(bench, "once.py"), {}
    for kind in ("views", "search"):
        with _bare(project, kind) as bare:
            samples |= _figures(bare.ends(0), "bare")
        with closing(project.tfsm("train", "--", kind)) as train:
            samples |= _figures(train.ends(0), "recording")
    return samples


def monitor(bench):
    project, samples = _project_with(bench, "watched.py"), {}
    for count in (0, 1000):
        with closing(project.tfsm("train", "--", str(count))) as run:
            run.wait_for("Waiting")
            samples |= _figures(run, f"{count} threads")
            samples[f"status, {count} threads"] = running.time_of_status(project)
    samples["status, cloud"] = running.time_of_cloud_status(project, bench.new_folder())
    project = _project_with(bench, "turns.py")
    (unwatched := _project_with(bench, "turns.py")).set(monitor="false")
    for kind in ("small conv", "tiny graph"):
        words = ["train", "--", "--kind", kind, "--turns", "2", "--turn"]
        with closing(unwatched.tfsm(*words, "0")) as off, closing(project.tfsm(*words, "1")) as on:
            samples |= _take_turns({"no monitor": off, "monitor": on}, kind, "step", 2 * TURNS)
    return samples


def failure(bench):
    with closing(_project_with(bench, "once.py").tfsm("train", "--", "failure")) as run:
        run.wait_for("at step 300, at")
        search = time.time() - float(re.search(r"Ended at (\S+)", run.output)[1])
        return _figures(run.ends(0), "recording") | {"the search after the script": search}


def _figures(run, way):
    found = re.findall(r"Figure: (.*): (\S+)\n", run.output)
    return {f"{name}, {way}": float(value) for name, value in found}


def replay(bench):
    project, samples = _project_with(bench, "late_nan.py"), {}
    in_layer = [(SCRIPT, "# in a layer")]
    samples["click to the first step"] = time_to_stop(
        lambda: closing(project.click_debug(None, "--", "--bad", "9", breakpoints=in_layer))
    )
    for step in (2000, 20_000):
        with closing(project.tfsm("train", "--", "--bad", str(step))) as run:
            run.process.wait(600)
            run.ends(0, f"at step {step}, ")
        samples[f"replay of step {step}"] = time_to_stop(
            lambda: closing(project.click_debug("Replay last failure"))
        )
    return samples


def _take_turns(runs, kind, unit, count=TURNS, is_cold=False):
    def turns(run):
        found = re.findall(r"Turn: (\S+) (\S+)\n", run.output)
        return [(float(s), float(mb)) for s, mb in found if float(s)]  # the first may have no step

    def await_turns(run, count):
        wait_until(lambda: len(turns(run)) >= count, 90, explain=lambda: run.output)

    for run in runs.values():
        await_turns(run, 2)
    warm, samples = {way: 0 if is_cold else len(turns(run)) for way, run in runs.items()}, {}
    for way, run in runs.items():
        await_turns(run, warm[way] + count)
        seconds, peaks = zip(*turns(run)[warm[way] :][:count], strict=True)
        samples[f"{kind} {unit}, {way}"] = statistics.harmonic_mean(seconds)
        samples[f"{kind} MB, {way}"] = peaks[-1]
    return samples


def _in_turns(bench, kinds, unit):
    plain, late, conditional = (_project_with(bench, "turns.py") for _ in range(3))
    in_layer, samples = (SCRIPT, "# in a layer"), {}
    for kind in kinds:
        words = ["--", "--kind", kind, "--turn"]
        with (
            _bare(plain, *words[1:], "0") as bare,
            closing(plain.debug(*words, "1", breakpoints=[(SCRIPT, "# at the end")])) as debugged,
            closing(late.debug("--from-step=999999", *words, "2", breakpoints=[in_layer])) as early,
            closing(
                conditional.debug(*words, "3", breakpoints=[(*in_layer, "tfsm.step == 999999")])
            ) as waiting,
        ):
            runs = {"bare": bare, "Debug": debugged, "early": early, "condition": waiting}
            samples |= _take_turns(runs, kind, unit)
    return samples


def pane(bench):
    project = _project_with(bench, "turns.py")
    with closing(
        project.debug("--", "--kind", "pane", breakpoints=[(SCRIPT, "# in a layer")])
    ) as run:
        stop, samples = run.next_stop(), {}
        peak = "peak_megabytes()"
        for path in (["tfsm"], ["tfsm", "weights"], ["tfsm", "gradients"]):
            before, began = float(stop.evaluate(peak)), time.perf_counter()
            assert len(stop.open(*path)) >= 5
            samples[f"opening {'.'.join(path)}"] = time.perf_counter() - began
            samples[f"opening {'.'.join(path)}, MB"] = float(stop.evaluate(peak)) - before
    return samples


def round_trip(bench):
    def mean_time(launch):
        stop, times, pauses = launch.next_stop(), [], random.Random(0)
        for _ in range(300):
            time.sleep(pauses.uniform(0, 0.01))  # pydevd polls, so the moment of asking counts
            began = time.perf_counter()
            assert stop.evaluate("6 * 7") == "42"
            times.append(time.perf_counter() - began)
        stop.resume()
        launch.ends(0)
        return statistics.mean(times)

    project = bench.new_project()
    project.use_script("x = 1")
    with closing(project.debug(breakpoints=[(SCRIPT, "x = 1")])) as run:
        linked = mean_time(run)
    ide = DebugServer()
    project.write("direct.py", f"import pydevd\npydevd.settrace('127.0.0.1', port={ide.port})\nx=1")
    options = ["--network=host", f"--volume={pydevd_folder()}:/pydevd", "--env=PYTHONPATH=/pydevd"]
    options.append(f"--volume={project.folder}:/project:ro")
    with bare_container("/project/direct.py", options=options, ide=ide) as direct:
        return {"evaluation, link": linked, "evaluation, direct": mean_time(direct)}


def scale(bench):
    samples = {}
    for times in (1, 10):
        project = bench.new_project()
        project.tfsm("doctor").ends(0)
        for number in range(200 * times):
            project.write(f"data/parts/{number}.txt", "x" * 100_000)
            project.write(f"training/modules/module_{number}.py", "x = 1\n" * 100)
        samples[f"start-up, {times}x"] = time_to_stop(
            lambda p=project: closing(p.debug(breakpoints=[FIRST]))
        )
        project.use_script(f"for n in range({100_000 * times}):\n    print(n, 'x' * 80)")
        with closing(project.tfsm("train")) as run:
            samples[f"launcher MB, {times}x"] = _peak_memory(run) / 1e6
            run.ends(0)
        shutil.rmtree(project.folder)
    return samples


def channel(bench):
    """The second has a file that takes no room on the disk."""
    samples = {}
    for name, files, size in (("small", 0, 0), ("large", 100_000, 50 * 2**30)):
        project = bench.new_project()
        project.tfsm("doctor").ends(0)
        for number in range(files):
            project.write(f"data/{number % 100}/{number}.txt", "x")
        os.truncate(project.write("data/one", ""), size)
        times = [
            time_to_stop(lambda p=project: closing(p.debug(breakpoints=[FIRST]))) for _ in "123"
        ]
        samples[f"start-up, {name} channel"] = statistics.median(times)
        shutil.rmtree(project.folder)
    return samples


def _peak_memory(launch):
    peak, launcher = 0, psutil.Process(launch.process.pid)
    while launch.process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, launcher.memory_info().rss)
        time.sleep(0.05)
    return peak


def generation(bench):
    began = time.perf_counter()
    bench.generate()
    return {"generation": time.perf_counter() - began}
