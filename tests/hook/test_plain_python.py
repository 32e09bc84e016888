"""The debugger's own features. From Python 3.12 it traces only while the user steps."""

import pytest

from stand_ins.hook_run import SCRIPTS
from stand_ins.launch import line_of

pytestmark = pytest.mark.slow
PLAIN = SCRIPTS / "plain.py"


def line(mark):
    return line_of(PLAIN, f"# at: {mark}")


def test_steps_and_breakpoints_stop_once_each(play):
    run = play(PLAIN, "calls", "first", "second")
    seen = []
    for action in ["step_over", "step_out", "step_over", *["resume"] * 5]:
        seen.append((stop := run.next_stop()).line)
        getattr(stop, action)()
    inside = [line("first"), line("second")]
    assert seen == [*inside, line("caller"), line("after the call"), *inside, *inside]
    run.ends(0)


def test_a_loop_in_one_line_stops_at_each_turn(play):
    assert len(list(play(PLAIN, "calls", "loop").stops())) == 3  # the last finds no more


def test_pause(play):
    run = play(PLAIN, "waits")
    run.wait_for("Waiting")
    run.ide.pause()
    stop = run.next_stop()
    assert stop.function == "waits"
    stop.evaluate("done.set()")
    stop.resume()
    run.ends(0)


def test_new_breakpoints_hit_in_frames_that_have_begun(play):
    run = play(PLAIN, "waits")
    run.wait_for("Waiting")
    for mark in ("generator", "wait"):
        run.ide.set_breakpoint(PLAIN, line(mark))
    seen = [(stop.line, stop.evaluate("done.set()")) for stop in run.stops()]
    assert seen == [(line("wait"), "None"), (line("generator"), "None")]


def test_an_error_that_ends_a_thread_stops_there(play):
    run = play(PLAIN, "fails_in_a_thread")
    assert [(stop.line, stop.evaluate("culprit")) for stop in run.stops()] == [
        (line("thread"), "3")
    ]
    run.ends(0, "ValueError: 3")
