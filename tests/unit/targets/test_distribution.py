"""Which scripts cannot run on several hosts."""

import re

import pytest

from tfsm.common.errors import UsageError
from tfsm.project import settings
from tfsm.targets.cloud import distribution

MIRRORED = "\ntf.distribute.MultiWorkerMirroredStrategy()"


def check(folder, script, *words):
    files = {"train.py": script, "ours/__init__.py": "", "ours/loop.py": "from . import ranks"}
    (folder / "ours").mkdir()
    for name, text in (files | {"ours/ranks.py": "from mpi4py import MPI"}).items():
        (folder / name).write_text(text)
    text = 'script = "train.py"\nsource = "."'
    distribution.check(settings.load(folder, None, words, text=text), 2)


@pytest.mark.parametrize(
    ("script", "words", "need"),
    [
        ('"horovodrun -np 2"\nimport horovod.keras', [], "Horovod (train.py:2)"),
        ("def main():\n  from ours.loop import train", [], "MPI (ranks.py:1)"),
        ("import smdistributed.dataparallel.tensorflow as sdp", [], "MPI"),
        ("tf.distribute.experimental.ParameterServerStrategy(r)", [], "a parameter server"),
        ("", ["--sagemaker_parameter_server_enabled", "True"], "a parameter server"),
    ],
)
def test_a_need_is_named(tmp_path, script, words, need):
    with pytest.raises(UsageError, match=re.escape(f"needs {need}")):
        check(tmp_path, script, *words)


@pytest.mark.parametrize(
    "script",
    [
        "import ours  # import horovod\nprint('no ParameterServerStrategy')",
        "if args.horovod:\n  import horovod" + MIRRORED,
        "import mpi4py\nsubprocess.run(['mpirun', '-np', '2'])",
        'os.environ["TF_CONFIG"] = cluster\nParameterServerStrategy(r)',
    ],
)
def test_a_script_that_can_work_passes(tmp_path, script):
    check(tmp_path, script)
