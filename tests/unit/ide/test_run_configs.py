import ntpath
import posixpath
from pathlib import Path, PurePosixPath, PureWindowsPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfsm.ide import mappings, run_configs
from tfsm.project import settings

SERVER = ".run/Debug Server.run.xml"
parts = st.lists(st.text("aB é&$'.", min_size=1).filter(lambda t: t.strip(". ") == t), max_size=3)


@given(st.sampled_from([PurePosixPath("/"), PureWindowsPath("C:/")]), parts, parts, parts)
def test_a_path_survives_the_trip_through_a_mapping(root, shared, to_project, to_folder):
    project, folder = root.joinpath(*shared, *to_project, "p"), root.joinpath(*shared, *to_folder)
    expanded = mappings.expand(mappings.collapse(folder, project), project, root)
    flavour = ntpath if isinstance(root, PureWindowsPath) else posixpath
    assert type(root)(flavour.normpath(expanded)) == folder


def test_a_folder_on_another_drive_keeps_its_path():
    assert mappings.collapse(PureWindowsPath("D:/lib"), PureWindowsPath("C:/a/p")) == "D:/lib"


def test_drifted_mappings_are_repaired_and_other_edits_kept(project):
    (project.folder.parent / "R&D").mkdir()
    (project / "training").rename(project / "src")
    project.set(source='"src"', script='"src/mnist_tf2.py"', libraries='["../R&D"]')
    project.edit(SERVER, "<list>", '<list><!-- mine --><mapping local-root="/a" remote-root="/b"/>')
    port = project.port
    project.tfsm("doctor").ends(1, "FIX Mappings")
    project.env["PATH"] = ""  # so that it ends at Docker, and pulls nothing
    assert "are repaired" in project.tfsm("debug").ends(1, "Docker is not installed").output

    with project.debug_server() as server:
        assert server.port == port
        assert server.mappings == {
            "/b": Path("/a"),
            "/opt/ml/input/data/code": project / "src",
            "/opt/ml/input/data/tfsm_library_1": project.folder.parent / "R&D",
        }
    assert "<!-- mine -->" in (project / SERVER).read_text()
    wanted = mappings.wanted_mappings(settings.load(project.folder))
    assert not run_configs.DebugServer(project.folder).drifted(wanted)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("</component>", "", "line"), ('"PORT" value="', '"PORT" value="x', "PORT must give a port")],
)
def test_a_damaged_configuration_is_named(project, old, new, message):
    project.edit(SERVER, old, new)
    assert message in project.tfsm("debug").ends(2, f"tfsm: {SERVER}: ").output


def test_a_clone_under_another_name_keeps_the_module_if_idea_files_are_committed(project):
    clone = project.folder.rename(project.folder.with_name("clone"))
    assert not run_configs.unknown_modules(clone)
    (clone / ".idea/clone.iml").touch()  # what the IDE writes if it finds none
    assert run_configs.unknown_modules(clone) == {"mnist-debug"}
    (clone / ".idea/clone.iml").rename(clone / ".idea/mnist-debug.iml")
    assert not run_configs.unknown_modules(clone)
