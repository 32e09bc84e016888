from datetime import date, timedelta

import pytest

from tfsm.commands import doctor
from tfsm.docker import checks, images


@pytest.mark.parametrize(
    ("image", "days", "is_named"),
    [("sagemaker", 91, True), ("sagemaker", 89, False), ("slim", 91, False)],
)
def test_an_old_pulled_image_is_named(project, monkeypatch, capsys, image, days, is_named):
    day = str(date.today() - timedelta(days))
    monkeypatch.setattr(checks, "engine", lambda: checks.Check("Docker", "", value="amd64"))
    monkeypatch.setattr(checks, "compose", lambda: checks.Check("Compose", ""))
    monkeypatch.setattr(images, "inspect", lambda name: images.Image(name, "1", "amd64", "", day))
    monkeypatch.setattr(images, "defect", lambda *_, **__: "")
    monkeypatch.setattr(images, "try_import", lambda _: (True, ""))
    project.set(image=f'"{image}"')
    assert doctor.run(project.folder) == 0
    assert (f"It is old, from {day}: `docker pull public" in capsys.readouterr().out) == is_named
