import pytest

pytestmark = pytest.mark.slow


def described(*names):
    """A capital is a weight of the step, and a digit at the end its size."""
    return [
        {"name": name[:-1], "dtype": "float32", "shape": [int(name[-1])]}
        | dict.fromkeys(["is_own", "is_weight"], name[0].isupper())
        for name in names
    ]


@pytest.mark.parametrize(
    ("recorded", "live", "pairs", "misfit"),
    [
        ("A1 B1", "B1 A1", {0: 1, 1: 0}, ""),
        ("A1 B1 slot1", "Renamed1 other1 Too1", {0: 0, 1: 2, 2: 1}, ""),
        ("A1 A1 total1", "A1 A1", {0: 0, 1: 1}, ""),
        ("A1 B2", "A1 B3", {0: 0}, "its weight B is float32 (3,), and was float32 (2,)"),
        ("A1 B2", "A1", {0: 0}, "it has lost the weight B, float32 (2,)"),
        ("A1", "A1 B1", {0: 0}, "it has a new weight B"),
    ],
)
def test_a_records_variables_are_found_again(recorded, live, pairs, misfit):
    from tfsm.hook.history import variables

    sides = described(*recorded.split()), described(*live.split())
    assert variables.pair(*sides) == pairs
    assert variables.misfit(*sides, pairs) == misfit
