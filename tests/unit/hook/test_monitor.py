import json

from tfsm.hook.monitor.timeline import MOST_ROWS, Timeline
from tfsm.hook.protocol import status
from tfsm.hook.protocol.status import INPUT, STEPS, Status
from tfsm.report import frame

WEEK = 7 * 24 * 3600


def test_a_week_keeps_its_split_in_a_bounded_timeline(tmp_path):
    timeline = Timeline()
    for second in range(0, WEEK, 10):
        timeline.add(INPUT if second < WEEK / 4 else STEPS, 10)
        timeline.note_memory(second * 1000)
    host = Status("<algo-1>", step=1, timeline=timeline.rows())
    assert MOST_ROWS / 2 <= len(host.timeline) <= MOST_ROWS and len(json.dumps(vars(host))) < 9000
    assert host.time_split().startswith("7 days: steps 75%, waiting for input 25%, validation 0%")
    status.write(tmp_path, Status(**vars(host) | {"host": "algo-1"}))
    frame.add_timeline(tmp_path)
    page = (tmp_path / frame.PAGE).read_text("utf-8")
    assert "waiting for input 25%" in page and ">604 MB<" in page


def test_a_status_of_another_release_or_a_damaged_one_does_no_harm(tmp_path):
    status.file_of(tmp_path, "algo-1").write_text('{"host": "algo-1", "step": 3, "later": 1}')
    status.file_of(tmp_path, "algo-2").write_text("[1")
    assert [(each.host, each.step) for each in status.read(tmp_path)] == [("algo-1", 3)]


def test_a_request_is_one_of_two_words_and_a_number():
    number = "0123456789abcdef"
    assert status.REQUEST_FORM.fullmatch(f"record {number}")
    for text in ("record", f"eval {number}", f"status {number}\n", f"record ../{number}"):
        assert not status.REQUEST_FORM.fullmatch(text)
