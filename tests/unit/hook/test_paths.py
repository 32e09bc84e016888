import pytest

from tfsm.hook.debugger import paths
from tfsm.hook.protocol.job import Paths


@pytest.fixture
def mappers(tmp_path, monkeypatch):
    (tmp_path / "code/Net").mkdir(parents=True)
    (tmp_path / "code/Net/Layers.py").touch()
    inward = [("C:/Work/Src", f"{tmp_path}/code"), ("C:/Work/Src/lib", "/library")]
    installed = []
    monkeypatch.setattr(paths.pydevd_session, "map_paths", lambda *both: installed.extend(both))
    paths.install(Paths(to_container=inward, to_ide=[pair[::-1] for pair in inward]))
    return installed


@pytest.mark.parametrize("sent", [r"c:\work\src\net\layers.py", "C:/Work/Src/Net/Layers.py"])
def test_a_windows_path_finds_its_file_and_comes_back(mappers, tmp_path, sent):
    to_container, to_ide = mappers
    assert to_container(sent) == f"{tmp_path}/code/Net/Layers.py"
    assert to_ide(to_container(sent)) == "C:/Work/Src/Net/Layers.py"


def test_the_innermost_whole_folder_counts(mappers):
    to_container, to_ide = mappers
    assert to_container("C:/Work/Src/lib/a.py") == "/library/a.py"
    assert to_container("C:/Work/Src2/a.py") is None and to_ide("/library_2/a.py") is None


def test_folders_that_differ_only_in_case_stay_apart():
    both = [("/work/lib", "/one"), ("/work/Lib", "/two")]
    assert [paths.translate(f"{folder}/a", both) for folder, _ in both] == ["/one/a", "/two/a"]
