"""Images that are built, missing or unfit."""

import subprocess
import zipfile

from stand_ins import images
from stand_ins.file_server import serving
from stand_ins.project import free_port


def dockerfile(project, *steps, base=images.NO_TENSORFLOW):
    project.write("mine/Dockerfile", "\n".join([f"FROM {base}", *steps]))
    project.set(image='"mine/Dockerfile"')


def add_wheel(project, version):
    name = f"tiny-{version}"
    with zipfile.ZipFile(project / f"training/{name}-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", f"VERSION = {version}")
        wheel.writestr(
            f"{name}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: tiny\nVersion: {version}"
        )
        wheel.writestr(f"{name}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr(f"{name}.dist-info/RECORD", "")
    return f"./{name}-py3-none-any.whl"


def test_a_dockerfile_and_requirements_are_built_only_when_they_change(docked):
    dockerfile(docked, "ENV MINE=yes")
    docked.use_script("import os, tiny\nprint(os.environ['MINE'], tiny.VERSION)")
    wheel = add_wheel(docked, 1)
    docked.write("training/requirements.txt", wheel)
    assert docked.tfsm("train").ends(0, "yes 1").output.count("tfsm: Building") == 2
    (docked / "training/requirements.txt").write_bytes(f"\ufeff# A comment\r\n{wheel}\r\n".encode())
    assert "Building" not in docked.tfsm("train").ends(0, "yes 1").output
    docked.write("training/requirements.txt", add_wheel(docked, 2))
    assert docked.tfsm("train").ends(0, "yes 2").output.count("tfsm: Building") == 1

    built = [record.name.replace("@", ":") for record in (docked / ".tfsm/images").iterdir()]
    docked.tfsm("clean", "--yes").ends(0)
    left = subprocess.check_output(
        ["docker", "images", "--format={{.Repository}}:{{.Tag}}"], text=True
    )
    assert len(built) == 3 and not set(built) & set(left.split())


def test_an_interrupted_build_is_not_used(docked):
    dockerfile(docked, "RUN echo half''way && sleep 3 && touch /whole")
    docked.use_script("open('/whole')")
    first = docked.tfsm("train")
    first.wait_for("halfway")
    first.process.terminate()
    first.ends(143)
    docked.tfsm("train").ends(0, "Building")


def test_a_requirement_that_fails_is_named(docked):
    docked.set(image=f'"{images.NO_TENSORFLOW}"')
    docked.write("training/requirements.txt", "--no-index\nabsent-package==1\n")
    last = docked.tfsm("train").ends(1).output.splitlines()[-1]
    assert "requirements.txt failed to install" in last and "absent-package" in last


def test_a_failed_pull_is_named(docked):
    docked.tfsm("train", "--image", f"127.0.0.1:{free_port()}/none").ends(1, "the pull failed")


def test_no_python_in_the_image(docked):
    docked.tfsm("train", "--image", images.NO_PYTHON).ends(1, "has no Python")


def test_no_tensorflow_in_the_image(docked):
    docked.set(image=f'"{images.NO_TENSORFLOW}"')
    docked.use_script("import tensorflow")
    docked.tfsm("train").ends(1, "TensorFlow is not installed there")
    docked.tfsm("doctor").ends(1, "has no TensorFlow")


def test_a_tensorflow_that_cannot_be_imported(docked):
    dockerfile(docked, "RUN echo 'import gone' > /opt/tensorflow.py", "ENV PYTHONPATH=/opt")
    docked.use_script("import tensorflow")
    cause = "(ModuleNotFoundError: No module named 'gone')"
    assert f"{cause}. `pip check`" in docked.tfsm("train").ends(1).output.splitlines()[-1]
    assert cause in docked.tfsm("doctor").ends(1, "FIX TensorFlow").output


def test_a_numpy_that_is_too_new_for_it(docked):
    docked.use_script("import tensorflow")
    docked.write("training/requirements.txt", "numpy==2.6.0")
    docked.tfsm("doctor").ends(0, "ok  TensorFlow  not tried")
    broken = "TensorFlow 2.21.0 cannot be imported with NumPy 2.6.0 on Python 3.12"
    last = docked.tfsm("train").ends(1).output.splitlines()[-1]
    assert last.startswith(f"tfsm: {broken}") and "Put numpy<2.6 in" in last
    docked.tfsm("doctor").ends(1, f"FIX TensorFlow  {broken}")
    docked.tfsm("clean", "--yes").ends(0)


def test_no_bash_in_the_image(docked):
    dockerfile(docked, "RUN rm /bin/bash")
    docked.tfsm("train").ends(1, "has no bash")


def test_an_image_for_another_processor(docked):
    """Bash gets the ELF machine number of a processor that nothing emulates."""
    dockerfile(docked, r"RUN printf '\377\377' | dd of=/bin/bash bs=1 seek=18 conv=notrunc")
    docked.tfsm("train").ends(1, "which this machine cannot run")


def test_gpu_uses_the_nvidia_runtime_or_says_that_it_is_missing(docked, image):
    docked.set(gpu="true")
    docked.use_script("import os\nprint(os.environ['SM_CURRENT_INSTANCE_TYPE'])")
    has_none = subprocess.call(["docker", "run", "--rm", "--gpus=all", image, "true"])
    docked.tfsm("train").ends(*(1, "no NVIDIA runtime") if has_none else (0, "local_gpu"))


def test_the_indexs_password_is_used_and_stays_out_of_the_images(docked):
    install = "RUN  python3 -m pip install --target /first \\\n  tiny"
    dockerfile(docked, "ARG PIP_INDEX_URL", install, "ENV KEPT=$PIP_INDEX_URL")
    docked.write("training/requirements.txt", "tiny")
    docked.use_script("import os, tiny\nprint(tiny.VERSION, os.path.exists('/first/tiny.py'))")
    wheel = docked / "training" / add_wheel(docked, 7)
    (docked / "index/tiny").mkdir(parents=True)
    wheel.rename(docked / "index/tiny" / wheel.name)
    with serving(docked / "index", login="me:it's$ecret") as address:
        docked.env["PIP_INDEX_URL"] = address.replace("//", "//me:it's$ecret@")
        run = docked.tfsm("train").ends(0, "7 True")

    def ask(*question):
        return subprocess.check_output(["docker", *question], text=True)

    built = [record.name.replace("@", ":") for record in (docked / ".tfsm/images").iterdir()]
    assert len(built) == 2
    for name in built:
        layers = set(ask("history", "--quiet", name).split()) - {"<missing>"}
        kept = ask("history", "--no-trunc", name) + ask("inspect", *layers)
        assert address in kept and "ecret" not in kept + run.output


def test_a_password_in_the_requirements_is_used_and_stays_out_of_the_image(docked):
    dockerfile(docked)
    docked.use_script(
        "import os, tiny\nos.system('cat /opt/tfsm/*.txt; grep -r ecre[t] /opt/tfsm')"
    )
    wheel = docked / "training" / add_wheel(docked, 7)
    (docked / "index/tiny").mkdir(parents=True)
    wheel.rename(docked / "index/tiny" / wheel.name)
    with serving(docked / "index", login="me:a$ecret") as address:
        index = f"--index-url {address.replace('//', '//${MY_USER}:a%24ecret@')}"
        docked.write("training/pins.txt", index)
        docked.write("training/requirements.txt", f"{index}\n-c pins.txt\ntiny")
        docked.env["MY_USER"] = "me"
        run = docked.tfsm("train").ends(0, "--index-url http://${TFSM_LOGIN_")
    [built] = (docked / ".tfsm/images").glob("tfsm-requirements*")
    history = ["docker", "history", "--no-trunc", built.name.replace("@", ":")]
    assert "ecret" not in run.output + subprocess.check_output(history, text=True)
