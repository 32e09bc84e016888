"""Finding a record, and refusing a bad one, before anything starts."""

import io
import json
import os
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfsm.commands import replay
from tfsm.common.errors import UsageError
from tfsm.hook.protocol import record, secrets
from tfsm.hook.protocol.options import Options
from tfsm.project import hashes, settings
from tfsm.targets import description

RUN = "20260101-000000-abcdef"


def manifest(step=7, **fields):
    take = {"epoch": 0, "stage": 0, "after": 0, "label": "fit", "age": 3}
    take |= {"inputs": {}, "writes": {}, "variables": []}
    return {
        "format": 1,
        "run": RUN,
        "time": 1.0,
        "hardware": "CPU",
        "script": "mnist_tf2.py",
        "hyperparameters": {"rate": "1.10"},
        "withheld": [],
        "sources": {},
        "finding": {"rule": "nan", "step": step, "file": "a.py", "line": 1, "message": "NaN. So."},
        "is_origin": False,
        "variables": [],
        "takes": [take | {"step": step - 2}, take | {"step": step}],
        "failing": 1,
        "history": {},
    } | fields


def save(project, run=RUN, name="a", **fields):
    file = project / f"output/{run}/data/tfsm-record-{name}.npz"
    file.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(record.MANIFEST, json.dumps(manifest(**fields)))
    return file


def prepare(project, what="last", *words, **flags):
    loaded = settings.load(project.folder, {}, words)
    return replay.prepare(loaded, Options(replay=str(what)), flags, words)


def test_each_way_to_name_a_record(project):
    early, late = save(project, name="1", step=5), save(project, name="2", step=9)
    other_host = save(project, name="3", step=9, is_origin=True)
    older = save(project, "20250101-000000-123456")
    os.utime(older, (1, 1))
    names = {"last": other_host, "LAST": other_host, RUN: other_host, f"{RUN}@5": early}
    names |= {"spare-123456": older, late: late, older.parent.parent: older}
    assert {name: prepare(project, name)[1].replay for name in names} == {
        name: str(file) for name, file in names.items()
    }


def test_the_script_and_its_arguments_come_from_the_record(project, capsys):
    project.write("training/inner/other.py", "x = 1\n")
    project.write("training/gone.yaml", "a: 1\n")
    project.write("training/same.py", "x = 1\ny = 2\n")
    project.edit("tfsm.toml", "epochs = 5", 'epochs = 5\napi-key = "k"')
    sources = hashes.of_sources(settings.load(project.folder))
    save(project, script="inner/other.py", sources=sources, withheld=["api-key"])
    project.write("training/inner/other.py", "x = 2\n")
    (project / "training/gone.yaml").unlink()
    (project / "training/same.py").write_bytes(b"\xef\xbb\xbfx = 1\r\ny = 2\r\n")
    loaded, options = prepare(project, "last", "--depth", "3", "--rate", "1.10")
    assert loaded.script == project / "training/inner/other.py"
    assert loaded.hyperparameters == {"rate": "1.10", "api-key": "k", "depth": "3"}
    changed = "training/gone.yaml, training/inner/other.py, --depth"
    assert f"Changed since the record: {changed}." in capsys.readouterr().err
    job = description.describe(loaded, options)
    assert (job.from_step, job.record, job.on_nan) == (7, False, "fail")


@pytest.mark.parametrize(
    ("fields", "flags", "text"),
    [
        ({"format": 2, "takes": None}, {}, "has format 2, which is newer"),
        ({"failing": 2}, {}, "cut short or damaged"),
        ({"history": {"loss": "9"}}, {}, "cut short or damaged"),
        ({"hyperparameters": {"a b": "1"}}, {}, "cut short or damaged"),
        ({"script": "../fetch_mnist.py"}, {}, "outside the project"),
        ({"script": "/usr/lib/python3/this.py"}, {}, "outside the project"),
        ({"script": "C:\\x.py"}, {}, "outside the project"),
        ({"script": "elsewhere/fetch_mnist.py"}, {}, "which is not in"),
        ({}, {"from_step": 4}, "--from-step must be from 5 to 7"),
        ({}, {"script": "x.py"}, "drop --script"),
    ],
)
def test_a_bad_record_gets_one_line(project, fields, flags, text):
    (project / "training/elsewhere").symlink_to(project.folder)
    with pytest.raises(UsageError, match=text) as refusal:
        prepare(project, save(project, **fields), **flags)
    assert "\n" not in str(refusal.value)


def test_so_does_a_cut_foreign_or_missing_file(project):
    project.tfsm("train", "--replay", "last").ends(2, "There is no record yet")
    file = save(project)
    file.write_bytes(file.read_bytes()[:-30])
    refusals = {file: "cut short", project / "data/mnist.npz": "is no record"}
    refusals |= {project / "tfsm.toml": "is no record", "a/b.npz": "There is no record, run or job"}
    for name, text in refusals.items():
        with pytest.raises(UsageError, match=text):
            prepare(project, name)


@given(st.data())
def test_any_damage_is_refused_or_harmless(tmp_path, data):
    whole = io.BytesIO()
    with zipfile.ZipFile(whole, "w") as archive:
        archive.writestr(zipfile.ZipInfo(record.MANIFEST), json.dumps(manifest()))
    content = bytearray(whole.getvalue())
    content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    (file := tmp_path / "tfsm-record-a.npz").write_bytes(content)
    try:
        assert record.read(file) == manifest(
            module="", arguments=[], spellings={}, sites={}, lacks=""
        )
    except record.Unreadable as refusal:
        assert str(refusal).endswith(".")


def test_a_project_records_unless_it_says_otherwise(project):
    def job():
        return description.describe(settings.load(project.folder), Options("submit"))

    assert job().record and job().keeps_xla and "training/mnist_tf2.py" in job().hashes
    project.edit("tfsm.toml", "record = true\n", "")
    assert job().record
    project.edit("tfsm.toml", "record_mb", "record = false\nrecord_mb")
    assert not job().record and not job().hashes


def test_the_command_line_comes_from_the_record_and_a_masked_one_is_asked_for(project):
    save(project, arguments=["fit", "--amp"], spellings={"rate": ["--rate=1.10"]})
    loaded = prepare(project)[0]
    assert loaded.arguments == ["fit", "--amp"]
    assert loaded.hyperparameters["rate"].words == ["--rate=1.10"]
    save(project, arguments=secrets.masked_words(["fit", "--token", "abc"], {}))
    with pytest.raises(UsageError, match="leaves a secret out") as refusal:
        prepare(project)
    assert "abc" not in str(refusal.value)
    assert prepare(project, "last", "fit", "--token", "x")[0].arguments == ["fit", "--token", "x"]
