import pytest

from tfsm.hook.protocol import diagnostics


@pytest.fixture(autouse=True)
def _fresh_log(monkeypatch):
    monkeypatch.setattr(diagnostics, "_file", None)
    monkeypatch.setattr(diagnostics, "_entries", {})


def fail(text):
    with diagnostics.swallowed("connect", OSError):
        raise OSError(text)


def test_an_error_is_logged_once_even_from_before_the_file_was_known(tmp_path):
    fail("early\nand long")
    for _ in range(2):
        diagnostics.write_to(tmp_path / "log")
        fail("late")
    assert diagnostics.summaries(tmp_path / "log") == [
        "Could not connect: OSError: early and long",
        "Could not connect: OSError: late",
    ]
    assert (tmp_path / "log").read_text().count("in fail") == 2


def test_other_errors_pass():
    with pytest.raises(KeyError), diagnostics.swallowed("connect", OSError):
        raise KeyError


def test_passwords_and_undecodable_names_are_made_harmless(tmp_path):
    diagnostics.write_to(tmp_path / "log")
    fail("https://me:hunter2@index.test/\udcff")
    text = (tmp_path / "log").read_text()
    assert "hunter2" not in text and "https://******@index.test/\\udcff" in text


def test_a_log_that_cannot_be_written_is_still_shown(tmp_path, capsys):
    diagnostics.write_to(tmp_path)
    fail("refused")
    diagnostics.show()
    assert "Could not connect: OSError: refused" in capsys.readouterr().err
