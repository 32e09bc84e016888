from hypothesis import given
from hypothesis import strategies as st

from tfsm.link.protocols import Dap, Outlet, Pydevd, from_dap

TRICKY = ["\n", "\r\n\r\n", "Content-Length: 1", '"event": "exited"', '"request_seq": 0,', "129\t"]
texts = st.lists(st.text() | st.sampled_from(TRICKY)).map("".join)


@given(st.sampled_from([Pydevd(), Dap()]), st.lists(texts), st.integers(1, 99))
def test_messages_come_out_whole_and_a_scripts_text_means_nothing(protocol, outputs, size):
    messages = [protocol.output(text) for text in outputs]
    stream, outlet = b"".join(messages), Outlet(protocol, print)
    chunks = (stream[start : start + size] for start in range(0, len(stream), size))
    assert [message for chunk in chunks for message in outlet.split(chunk)] == messages
    assert not any(protocol.GOODBYE.match(each) or protocol.is_for_us(each) for each in messages)
    if isinstance(protocol, Dap):
        assert [from_dap(message)["body"]["output"] for message in messages] == outputs
