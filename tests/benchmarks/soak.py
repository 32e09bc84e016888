"""Fifty runs in a row, half of them ended by a signal at a random moment. Nothing may be left."""

import random
import signal
import time
from contextlib import suppress

import psutil

from benchmarks.workbench import SCRIPT, closing, listed, workbench
from stand_ins.launch import wait_until

RUNS = 50
SIGNALS = [signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT]


def processes_of(project):
    """They all inherit its TMPDIR."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("TMPDIR") == project.env["TMPDIR"]:
                found.append(process.cmdline())
    return found


def start(project, debug):
    return closing(
        project.debug(breakpoints=[(SCRIPT, "sleep")]) if debug else project.tfsm("train")
    )


def run_to_the_end(project, debug):
    began = time.monotonic()
    with start(project, debug) as run:
        if debug:
            run.next_stop().resume()
        run.ends(0)
    return time.monotonic() - began


def main():
    choices = random.Random(0)
    with workbench() as bench:
        containers, networks = listed("container", "--all"), listed("network")
        volumes = listed("volume")
        project, temporary = bench.new_project(), bench.new_folder()
        temporary.mkdir()
        project.env["TMPDIR"] = str(temporary)
        project.use_script("import time\ntime.sleep(1)\n")
        length = run_to_the_end(project, debug=True)
        for number in range(2, RUNS):
            debug = choices.random() < 0.5
            if choices.random() < 0.5:
                print(f"Run {number}: whole, in {run_to_the_end(project, debug):.1f} s", flush=True)
                continue
            moment, ending = choices.uniform(0, length), choices.choice(SIGNALS)
            with start(project, debug) as run:
                time.sleep(moment)
                run.process.send_signal(ending)
                status = run.process.wait(30)
            assert status or "tfsm: Done" in run.output, run.output
            print(f"Run {number}: {ending.name} at {moment:.1f} s, status {status}", flush=True)
        run_to_the_end(project, debug=False)

        def leftovers():
            return {
                "containers": listed("container", "--all") - containers,
                "networks": listed("network") - networks,
                "volumes": listed("volume") - volumes,
                "processes": processes_of(project),
                "temporary files": [*temporary.iterdir(), *project.folder.glob(".tfsm/runs/*")],
            }

        wait_until(lambda: not any(leftovers().values()), seconds=2, explain=leftovers)
        print(f"Nothing is left of {RUNS} runs.")


if __name__ == "__main__":
    main()
