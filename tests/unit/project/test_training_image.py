from tfsm.docker import images
from tfsm.project import settings, training_image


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
