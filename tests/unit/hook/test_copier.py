"""Which files of a folder are copied, and which are linked."""

import os

from tfsm.hook.files import copies


def test_code_and_what_is_quick_are_copied_and_the_rest_is_linked(tmp_path, monkeypatch):
    monkeypatch.setattr(copies, "COPIED_BYTES", 3 * copies.LEAST_BYTES)
    monkeypatch.setattr(copies, "clone", lambda *_: False)
    for name in ("a/1", "a/2", "a/3", "a/4", "a/5", "a/skipped", "b/late.py", ".tfsm/own"):
        (file := tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(name)
    (tmp_path / "data/b/loop").symlink_to("..")
    (copier := copies.Copier(str(tmp_path / "data"), ["a/skipped"])).fill(str(tmp_path / "copy"))
    found = {f.read_text(): os.stat(f).st_nlink for f in tmp_path.glob("copy/**/*") if f.is_file()}
    assert sorted(found) == ["a/1", "a/2", "a/3", "a/4", "a/5", "b/late.py"]
    assert found["b/late.py"] == 1 and 2 <= copier.linked == sum(found.values()) - 6 <= 3
