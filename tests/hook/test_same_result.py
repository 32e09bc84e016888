"""Whatever the model, the loop and the breakpoints, stops do not change the weights."""

import json

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from stand_ins.hook_run import SCRIPTS, results

pytestmark = pytest.mark.slow
GENERATED = SCRIPTS / "generated.py"
LAYERS = ["dense", "norm", "dropout", "noise", "numpy", "counter", "branch"]
MODELS = st.fixed_dictionaries(
    {
        "layers": st.lists(st.sampled_from(LAYERS), min_size=1, max_size=3),
        "optimizer": st.sampled_from(["adam", "sgd", "rmsprop"]),
        "loop": st.sampled_from(["fit", "graph", "fit in twos", "fit and validate", "eager"]),
        "mapped": st.sampled_from(["plain", "random", "noise"]),
        "batch": st.sampled_from([5, 6]),  # the last of 12 rows is short, or not
    }
)


@settings(max_examples=2, phases=[Phase.generate])
@given(
    models=st.lists(MODELS, min_size=3, max_size=3, unique_by=lambda model: model["loop"]),
    marks=st.sets(st.sampled_from(["layer", "loss", "map", "step"]), min_size=2),
    from_step=st.sampled_from([1, 1, 3]),
)
def test_stops_do_not_change_the_weights(play, tmp_path, models, marks, from_step):
    described = tmp_path / "models.json"
    described.write_text(json.dumps(models))
    undisturbed = results(play(GENERATED, str(described), debug=False))
    run = play(GENERATED, str(described), *marks, from_step=from_step)
    assert [stop.evaluate("tfsm.loss, tfsm.gradients") for stop in run.stops()]
    assert len(undisturbed) == len(models)
    assert results(run) == undisturbed
