"""A change in TensorFlow or Keras turns a feature off, and never ends training."""

import pytest

from stand_ins import hook_run
from stand_ins.hook_run import SCRIPTS, results
from stand_ins.launch import line_of

pytestmark = pytest.mark.slow


def test_training_gives_the_same_weights_without_any_one_name(tmp_path):
    script = SCRIPTS / "without.py"
    run = hook_run.start(tmp_path, script)
    run.ide.set_breakpoint(script, line_of(script, "# at: layer"), condition="False")  # runs aside
    assert not run.next_stop(required=False, seconds=300)
    digests = results(run)
    assert len(digests) > 25
    assert set(digests.values()) == {digests["nothing"]}
    assert run.output.count("Off with these library versions") > 20


def test_with_no_patch_at_all_a_gate_fails_and_a_recorder_steps_aside(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "from tfsm.hook.adapters import patches\n"
        "patches.wrap = lambda owner, name, *_: getattr(owner, f'{name}_renamed')\n"
        "import tensorflow\n"
    )
    run = hook_run.start(tmp_path, script, debug=False, cold=True, on_nan="fail")
    run.ends(1, "the run fails: steps cannot be watched")
    run = hook_run.start(tmp_path, script, debug=False, record=True).ends(0)
    [line] = run.said
    assert "Off with these library versions: watching the steps" in line
