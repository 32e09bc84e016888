"""Which folders are mounted for a symbolic link's sake."""

from tfsm.targets.container import links

DATA = "/opt/ml/input/data/train"


def test_a_link_for_each_file_mounts_their_store_once(tmp_path):
    (tmp_path / "data").mkdir()
    for number in range(100):
        (file := tmp_path / f"store/{number}/blob").parent.mkdir(parents=True)
        file.touch()
        (tmp_path / f"data/{number}").symlink_to(file)
    (tmp_path / "data/inner").symlink_to("1")
    store = str(tmp_path / "store")
    assert links.mounts_for({DATA: tmp_path / "data"}) == ({store: store}, {DATA})


def test_a_link_that_cannot_work_is_named_with_the_setting(tmp_path, capsys):
    (tmp_path / "system").symlink_to("/usr/share")
    (tmp_path / "loop").symlink_to("loop")
    assert links.mounts_for({DATA: tmp_path}) == ({}, set())
    said = capsys.readouterr().err
    assert "system cannot lead to /usr/share" in said and "[channels]" in said and "loop" in said
