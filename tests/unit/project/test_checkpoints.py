"""What `--resume` names."""

import pytest

from tfsm.common.errors import UsageError
from tfsm.project import checkpoints, settings

OLD, NEW = "20260101-120000-aaaaaa", "20260102-120000-bbbbbb"


@pytest.fixture
def resumed(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    for name in (f"{OLD}/checkpoints/1", f"{OLD}/log.txt", f"{NEW}/log.txt"):
        project.write(f"output/{name}", "")
        (project / "output" / name.partition("/")[0] / "model").mkdir(exist_ok=True)
    return lambda text: checkpoints.to_resume(text, settings.load(project.folder))


@pytest.mark.parametrize(
    "text", ["last", "LAST", OLD, f"output/{OLD}", f"output/{OLD}/checkpoints"]
)
def test_a_run_by_any_name(project, resumed, text):
    assert resumed(text) == project / "output" / OLD / "checkpoints"


@pytest.mark.parametrize(
    ("text", "saying"),
    [(NEW, "has no checkpoints"), ("lost", "no run or folder"), (".", "holds the runs")],
)
def test_a_mistake_is_named(resumed, text, saying):
    with pytest.raises(UsageError, match=saying):
        resumed(text)


def test_a_shared_folder_is_not_written_over(project, resumed):
    project.set(checkpoints='"checkpoints"')
    with pytest.raises(UsageError, match="would write over"):
        resumed("last")
