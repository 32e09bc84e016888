"""What passes under Train passes under Debug, and no breakpoint is skipped in silence."""

from collections import Counter

import pytest

from stand_ins.hook_run import SCRIPTS, results
from stand_ins.launch import line_of

pytestmark = pytest.mark.slow
AWKWARD = SCRIPTS / "awkward.py"
ONE_TENSORFLOW = pytest.mark.parametrize("tensorflow", ["2.21"], indirect=True)


def line(mark):
    return line_of(AWKWARD, f"# at: {mark}")


def test_it_stops_with_values_and_ends_as_with_no_debugger(play):
    scenarios = "vectorized,jacobian,threads,graph_only,inside_stock_code"
    stops = {"row": 12, "jacobian": 1, "graph only": 3}
    stops |= dict.fromkeys(["constraint", "activation", "gradient", "schedule"], 3)
    run = play(AWKWARD, scenarios, "beyond", *stops)
    seen = Counter()
    for stop in run.stops():
        assert "symbolic" not in str(stop.variables())
        seen[stop.line] += 1
    assert {mark: min(seen[line(mark)], least) for mark, least in stops.items()} == stops
    assert f"code at awkward.py:{line('graph only')}, which runs only as a graph" in run.output
    assert results(run) == results(play(AWKWARD, scenarios, debug=False))


def test_a_second_strategy_trains_after_stops_under_the_first(play):
    run = play(AWKWARD, "two_strategies", "replica")
    names = {stop.evaluate("[n.split('/', 1)[1] for n in tfsm.weights]") for stop in run.stops()}
    assert "(2)" not in str(names) and "kernel" in str(names)
    assert results(run) == results(play(AWKWARD, "two_strategies", debug=False))


@ONE_TENSORFLOW
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_workers_breakpoint_is_named_once(play, method):
    run = play(AWKWARD, method, "worker")
    assert results(run) == {method: "[0, 1, 8, 27]"}
    assert run.output.count(f"awkward.py:{line('worker')} cannot stop in a worker process") == 1


def test_a_nan_is_found_beside_vectorized_map(play):
    run = play(AWKWARD, "vectorized_nan")
    assert [stop.line for stop in run.stops()] == [line("root")]
    run.ends(0, "at step 1. It arose in the forward pass, in op Sqrt")


@ONE_TENSORFLOW
def test_a_replay_that_fails_still_reports_the_nan(play):
    run = play(AWKWARD, "graph_only_nan")
    assert len(list(run.stops())) == 1
    run.ends(0, "at step 1. The step cannot be replayed: it fails when it runs eagerly")


def test_lines_that_are_only_traced(play):
    run = play(AWKWARD, "unread,untraceable", "unread", "above")
    seen = [(stop.line, stop.evaluate("len(truth.numpy())")) for stop in run.stops()]
    assert seen[0] == (line("above"), "4")
    run.ends(1, f"awkward.py:{line('unread')} never stopped: its code was only traced")
