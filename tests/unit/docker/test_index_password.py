import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfsm.docker import index_password

PRELUDE = 'eval "$FTP_PROXY"; unset FTP_PROXY ftp_proxy; '


@pytest.mark.parametrize(
    "dockerfile",
    [
        "RUN |pip install a",
        "  run\t|pip install a",
        "RUN \\\n  |pip install a",
        "RUN --mount=type=cache,target=/a \\\n  --network=host |pip install a",
        "RUN |npm \\\n  run build\nRUN |true",
        'RUN |[ "$A" = b ] || exit',
        'RUN ["pip", "install", "a"]',
        "RUN <<END\npip install a\nEND",
        "# RUN this\nENV RUN=1\nRUNNER",
    ],
)
def test_each_shell_command_gets_the_prelude_at_the_bar(dockerfile):
    marked = dockerfile.replace("||", "\0")
    plain, expected = (marked.replace("|", text).replace("\0", "||") for text in ("", PRELUDE))
    assert index_password.restoring(plain) == expected


@given(st.text("a:@'\"$`\\;&é", min_size=1))
def test_any_login_is_hidden_and_comes_back_in_the_shell(login):
    addresses = f"https://{login}@one.test/simple https://two.test/a@b"
    hidden = index_password.hide({"PIP_EXTRA_INDEX_URL": addresses})
    assert hidden["PIP_EXTRA_INDEX_URL"] == "https://one.test/simple https://two.test/a@b"
    shell = ["/bin/sh", "-c", PRELUDE + 'printf %s "$PIP_EXTRA_INDEX_URL$FTP_PROXY"']
    assert subprocess.check_output(shell, env=hidden, encoding="utf-8") == addresses
    undeclared = {"FTP_PROXY": hidden["FTP_PROXY"]}
    assert subprocess.check_output(shell, env=undeclared) == b""


def test_an_index_with_no_login_needs_no_carrier():
    arguments = {"PIP_INDEX_URL": "https://one.test/simple"}
    assert index_password.hide(arguments) == arguments
