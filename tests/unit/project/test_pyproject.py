"""uv's and Poetry's dependencies reach pip with their sources and limits, or are refused."""

import pytest

from tfsm.common.errors import UsageError
from tfsm.project import pyproject, requirements

PROJECT = '[project]\nname = "acme"\ndependencies = ["My_Lib[x]>=1"]\n'
UV = f"{PROJECT}[tool.uv.sources]\nmy-lib = "
UV_INDEX = '\n[[tool.uv.index]]\nname = "ours"\nurl = "https://a.test/simple"\n'
POETRY = '[tool.poetry.dependencies]\npython = "^3.9 || ^3.10"\nmy-lib = '
SOURCE = '\n[[tool.poetry.source]]\nname = "ours"\nurl = "https://a.test/simple"\n'
ONLY_OURS = "--index-url https://a.test/simple"


@pytest.fixture
def lines(tmp_path):
    def read(text, extras=()):
        (tmp_path / "lib").mkdir(exist_ok=True)
        (tmp_path / pyproject.FILE).write_text(text)
        return pyproject.dependencies(tmp_path / pyproject.FILE, extras)

    return read


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (UV + '{git = "https://a.test/b", tag = "v1"}', ["My_Lib[x] @ git+https://a.test/b@v1"]),
        (UV + '{url = "https://a.test/b.whl"}', ["My_Lib[x] @ https://a.test/b.whl"]),
        (UV + '{path = "lib", editable = true}', ["./lib[x]"]),
        (
            UV + """[{path = "lib", marker = "os_name == 'nt'"}]""",
            ['./lib[x] ; os_name == "nt"', 'My_Lib[x]>=1 ; os_name != "nt"'],
        ),
        (UV + '{index = "ours"}' + UV_INDEX + "default = true", [ONLY_OURS, "My_Lib[x]>=1"]),
        (PROJECT + UV_INDEX + "explicit = true", ["My_Lib[x]>=1"]),
        (POETRY + '"^1 || ^2"', ["my-lib>=1,<3"]),
        (
            POETRY + '{version = "1.2", platform = "darwin"}',
            ['my-lib==1.2 ; sys_platform == "darwin"'],
        ),
        (
            POETRY + '[{version = "~1.2", python = "<3.11"}, {version = "*", python = ">=3.11"}]',
            ['my-lib>=1.2,<1.3 ; python_version < "3.11"', 'my-lib ; python_version >= "3.11"'],
        ),
        (
            POETRY + '{git = "https://a.test/b.git", rev = "1"}',
            ["my-lib @ git+https://a.test/b.git@1"],
        ),
        (POETRY + '{path = "lib", develop = true}', ["./lib"]),
        (POETRY + '{version = "!=2", source = "ours"}' + SOURCE, [ONLY_OURS, "my-lib!=2"]),
        (POETRY + '{version = "*", optional = true}', []),
    ],
)
def test_what_pip_can_honour(lines, text, expected):
    assert lines(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (UV + '{index = "ours"}' + UV_INDEX + "explicit = true", "my-lib from the source 'ours'"),
        (UV + "{workspace = true}", "no uv workspace"),
        (UV + '{path = "gone"}', "is not at gone"),
        (PROJECT + UV_INDEX, "several indexes"),
        (PROJECT + '[tool.uv]\nextra-index-url = ["https://a.test"]', "several indexes"),
        (POETRY + '{version = "1", source = "ours"}' + SOURCE + 'priority = "explicit"', "alone"),
        (PROJECT + POETRY + '{source = "ours"}' + SOURCE + 'priority = "supplemental"', "alone"),
        (POETRY + '"1"' + SOURCE + '[[tool.poetry.source]]\nname = "PyPI"', "several indexes"),
        (POETRY + '"^1 || ^3"', "no spelling"),
        (POETRY + "1", "cannot use"),
        (PROJECT + "[[tool.uv.index]]", "'url' is missing"),
    ],
)
def test_the_rest_is_refused(lines, tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        lines(text)
    assert pyproject.has_dependencies(tmp_path / pyproject.FILE)  # so `init` still works


def test_sources_of_a_workspace_a_uv_toml_and_a_local_package_count(lines, tmp_path):
    assert lines(UV + '{git = "https://a.test/b"}\n[tool.uv.workspace]\nmembers = ["l*"]')
    (member := tmp_path / "lib" / pyproject.FILE).write_text(PROJECT)
    assert pyproject.dependencies(member) == ["My_Lib[x] @ git+https://a.test/b"]
    member.write_text(UV + '{index = "ours"}')
    with pytest.raises(UsageError, match="has of its own"):
        lines(UV + '{path = "lib"}')
    (tmp_path / "uv.toml").write_text('index-url = "https://a.test/simple"')
    assert lines(PROJECT)[0] == ONLY_OURS


def test_no_index_is_asked_for_the_project_itself(lines):
    extras = '[project.optional-dependencies]\nall = ["Acme[gpu]"]\ngpu = ["b", "acme[all]"]'
    assert lines(PROJECT + extras, ["all"]) == ["My_Lib[x]>=1", "b"]


def test_a_local_package_with_a_marker_goes_along(lines, tmp_path):
    listed = lines(POETRY + '{path = "lib", extras = ["x"], platform = "linux"}')
    assert [path.name for path in requirements.local_files(tmp_path, listed)] == ["lib"]
