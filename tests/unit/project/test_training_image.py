import pytest

from tfsm.common.errors import UsageError
from tfsm.docker import images
from tfsm.project import settings, training_image
from tfsm.targets.cloud import image


def test_the_image_follows_the_architecture_and_gpu(project):
    loaded = settings.load(project.folder)
    assert training_image.choose(loaded, "amd64").endswith(":2.21.0-cpu-py312-amzn2023-sagemaker")
    assert training_image.choose(loaded, "arm64") == project / "docker/Dockerfile"
    assert "-gpu-" in training_image.choose(settings.load(project.folder, {"gpu": True}), "amd64")


def test_slim_is_built_for_the_gpu_and_a_teams_docker_folder_is_left_alone(project, monkeypatch):
    built, image = [], images.Image("built", "1", "amd64", "")
    monkeypatch.setattr(images, "inspect", lambda _: None)
    monkeypatch.setattr(images, "build", lambda *given: built.append(given) or image)
    assert (project / "docker/Dockerfile").read_bytes() == training_image.SLIM.read_bytes()
    slim = training_image.built_name(project / "docker/Dockerfile", False)
    assert slim == training_image.built_name(training_image.SLIM, False)  # so projects share it
    project.edit("tfsm/delivered.json", '"mnist"', '""')  # as after `tfsm init`
    for gpu in (False, True):
        loaded = settings.load(project.folder, {"gpu": gpu, "image": "slim"})
        training_image.prepare(loaded, "amd64", project.folder)
    [(_, plain, file, _, none), (_, for_gpu, _, _, arguments)] = built
    assert (file, none, arguments) == (training_image.SLIM, {}, {"GPU": "1"}) and plain != for_gpu


def test_framework_version_chooses_the_image_here_and_in_the_cloud(project):
    def of(version):
        return settings.load(project.folder, {"framework_version": version})

    assert training_image.choose(of("2.19.0"), "amd64").endswith(
        ":2.19.0-cpu-py312-ubuntu22.04-sagemaker"
    )
    built = training_image.choose(of("2.13"), "amd64").read_text()
    assert "FROM python:3.10-slim" in built and "==2.13.1" in built
    assert ":2.13.0-gpu-py310" in image.address(of("2.13"), "eu-west-1", "ml.g5.xlarge")
    with pytest.raises(UsageError, match='Set framework_version = "2.16"'):
        image.address(of("2.15"), "eu-west-1", "ml.m5.xlarge")
    with pytest.raises(UsageError, match='a version from "2.12"'):
        of("2.11")


def test_a_dockerfile_that_copies_from_the_top_is_built_there(project):
    file = project.write(
        "container/Dockerfile", "FROM a\nCOPY --chown=1 training /opt\nCOPY --from=b c d"
    )
    assert images.context_of(file) == project.folder
    project.write("container/training/a", "")
    assert images.context_of(file) == file.parent
