from types import SimpleNamespace

import pytest

from tfsm.docker import checks


@pytest.mark.parametrize(
    ("system", "fix"),
    [("linux", "usermod"), ("darwin", "Docker Desktop"), ("win32", "docker-users")],
)
def test_no_permission_names_the_fix_for_each_system(monkeypatch, system, fix):
    monkeypatch.setattr(checks, "sys", SimpleNamespace(platform=system))
    monkeypatch.setattr(checks.shutil, "which", lambda _: "docker")
    monkeypatch.setattr(checks, "capture", lambda *_, **__: (False, "connect: permission denied"))
    assert fix in checks.engine().fix
