"""Measure in rounds, then print the medians and how they stand to the targets."""

import argparse
import operator
import statistics
from collections import defaultdict

from benchmarks import measures
from benchmarks.workbench import workbench

MEASURES = ["click", "ways", "epoch", "mobilenet", "large", "pane", "round_trip", "scale"]
MEASURES += [
    "generation",
    "recording",
    "replay",
    "start",
    "memory",
    "failure",
    "channel",
    "monitor",
]
OTHER_WAYS = ["free-pycharm", "pycharm-on-debugpy", "vs-code"]  # to attach takes a second click
OPERATIONS = {"/": operator.truediv, "-": operator.sub}
TARGETS = {
    "first click / recipe": 0.25,
    "first click under pydevd / recipe": 0.25,
    "first click / bare container": 2,
    "first click under pydevd / bare container": 2,
    "next click / bare container": 0.5,
    "next click under pydevd / bare container": 0.5,
    **{
        f"{click}, {way} / {click}, debug-server": 1.1
        for click in ("first", "next")
        for way in OTHER_WAYS
    },
    "first, with the copy of the sources / first, debug-server": 1.1,
    "small dense epoch, Debug / small dense epoch, bare": 1.3,
    "small conv step, Debug / small conv step, bare": 1.1,
    "MobileNet, click / MobileNet, bare": 1.3,
    "MobileNet, to its loss / MobileNet, bare": 1.3,
    **{
        f"{kind} {what}, {way} / {kind} {what}, bare": 1.3 if kind == "eager" else 1.15
        for what in ("step", "MB")
        for kind in measures.LARGE
        for way in ("Debug", "early", "condition")
        if (kind, what) != ("eager", "MB")
    },
    **{
        f"{kind} {what}, recording / {kind} {what}, beside": target
        for kind, unit in measures.RECORDED.items()
        for what, target in ((unit, 1.1 if kind == "eager" else 1.15), ("MB", 1.15))
    },
    **{
        f"{what}, {way} / {what}, bare": 1.15
        for what, way in (
            ("first 10 s: an epoch", "Debug"),
            ("the first 50 steps", "Debug"),
            ("views, MB", "recording"),
            ("50 models, MB", "recording"),
        )
    },
    **{f"{k} step, monitor / {k} step, no monitor": 1.01 for k in ("small conv", "tiny graph")},
    **{f"the monitor's share of the time, {count} threads": 0.01 for count in (0, 1000)},
    **{f"status, {count} threads": 2 for count in (0, 1000)},
    "status, cloud": 15,
    "the pause at a failure, recording": 5,
    "replay of step 20000 / replay of step 2000": 1.1,
    "replay of step 20000 / click to the first step": 1.5,
    "opening tfsm": 0.5,
    "evaluation, link - evaluation, direct": 0.005,
    "start-up, 10x / start-up, 1x": 1.1,
    "start-up, large channel / start-up, small channel": 1.15,
    "launcher MB, 10x": 300,
    "generation": 3,
}


def figure(formula, medians):
    """None if it was not measured."""
    for sign, operation in OPERATIONS.items():
        left, found, right = formula.partition(f" {sign} ")
        if found and left in medians:
            return operation(medians[left], medians[right])
    return medians.get(formula)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=MEASURES, nargs="+", default=MEASURES)
    options = parser.parse_args()
    samples = defaultdict(list)
    with workbench() as bench:
        for number in range(1, options.rounds + 1):
            print(f"Round {number} of {options.rounds}", flush=True)
            for measure in options.only:
                for name, value in getattr(measures, measure)(bench).items():
                    samples[name].append(value)

    medians = {name: statistics.median(values) for name, values in samples.items()}
    print(f"\n{'Seconds, unless named':64}{'median':>8}{'least':>9}{'most':>9}")
    for name, values in samples.items():
        print(f"{name:64}{medians[name]:8.3g} {min(values):8.3g} {max(values):8.3g}")
    print(f"\n{'':64}{'result':>8}{'target':>9}")
    for formula, target in TARGETS.items():
        if (result := figure(formula, medians)) is not None:
            print(
                f"{formula:64}{result:8.3g} {target:8g}  {'met' if result <= target else 'MISSED'}"
            )


main()
