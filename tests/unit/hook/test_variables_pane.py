import numpy as np
import pytest

tf = pytest.importorskip("tensorflow")

from tfsm.hook.debugger.variables_pane import describe, describe_members  # noqa: E402

pytestmark = pytest.mark.slow
ZEROS = "float32 (3, 3), min 0, max 0, 0 NaN, 0 Inf"


def test_a_count_of_flaws_comes_first():
    tensor = tf.constant([np.nan, np.nan, np.inf, *range(9)])
    assert describe(tensor) == "2 NaN, 1 Inf in float32 (12,), min 0, max 8"


def test_a_batch_is_shown_by_its_tensors_and_other_containers_are_left_alone():
    zeros = tf.zeros((3, 3))
    batch = ({"image": zeros}, zeros.numpy(), None)
    assert describe_members(batch) == f"({{'image': {ZEROS}}}; {ZEROS}; None)"
    assert describe_members([zeros] * 100).endswith(f"{ZEROS}; 94 more]")
    circle = [1, "two"]
    circle.append(circle)
    assert describe_members(circle) is None
