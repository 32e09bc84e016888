import functools

import pytest

from stand_ins import hook_run


@pytest.fixture(scope="module", params=["2.21", "2.15", "2.13", "2.12"])
def tensorflow(request):
    return request.param


@pytest.fixture
def start(tmp_path, tensorflow):
    return functools.partial(hook_run.start, tmp_path, tensorflow=tensorflow)


@pytest.fixture
def play(start):
    """Start scenarios of a script, with breakpoints on the lines of some marks."""

    def play(script, scenarios, *marks, **fields):
        places = [f"# at: {mark}" for mark in marks]
        return start(script, *places, hyperparameters={"scenarios": scenarios}, **fields)

    return play
