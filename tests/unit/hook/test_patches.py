import pytest

from tfsm.hook.adapters import patches


class Base:
    def greet(self):
        return "hello"


class Child(Base):
    pass


@pytest.fixture(autouse=True)
def _uninstalled():
    yield
    patches.uninstall()


def shout(original, *arguments):
    return original(*arguments) + "!"


def test_patches_stack_and_come_off_without_a_trace():
    patches.wrap(Child, "greet", shout)
    patches.wrap(Child, "greet", shout)
    assert (Child().greet(), Base().greet()) == ("hello!!", "hello")
    patches.uninstall()
    assert "greet" not in vars(Child)


def test_a_feature_that_misses_a_name_takes_back_only_its_own_patches(capsys):
    with patches.feature("the first"):
        patches.wrap(Base, "greet", shout)
    with patches.feature("the second"):
        patches.wrap(Base, "greet", shout)
        patches.wrap(Base, "renamed", shout)
    assert Base().greet() == "hello!"
    assert "Off with these library versions: the second" in capsys.readouterr().err


def test_an_observer_that_fails_is_turned_off_and_changes_nothing(capsys):
    patches.observe(Base, "greet", lambda *_: 1 / 0)
    assert [Base().greet(), Base().greet()] == ["hello"] * 2
    assert capsys.readouterr().err.count("Watching greet has failed (ZeroDivisionError") == 1
