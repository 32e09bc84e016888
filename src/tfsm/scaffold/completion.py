"""What a project gets beyond the template's folder. The hook runs this with nothing installed."""

import io
import zipfile

from tfsm.common import PACKAGE
from tfsm.project import delivered

FOLDER = "{{cookiecutter.project_slug}}"
LEFT_OUT = {
    "mnist": ("training/train.py",),
    "none": ("training/mnist_tf2.py", "data/mnist.npz", "fetch_mnist.py"),
}
IN_ANY_REPOSITORY = ("tfsm", ".run", ".vscode/launch.json", ".vscode/extensions.json")
OF_THE_SCAFFOLD = ".run/Tests.run.xml"


def completed(rendered: dict[str, bytes], commit: str, sample: str) -> dict[str, bytes]:
    """With no `sample`, only what a team's own repository needs."""
    source = delivered.read_folder(PACKAGE)
    source = {name: content.replace(b"\r\n", b"\n") for name, content in source.items()}
    if sample:
        files = {name: rendered[name] for name in rendered if name not in LEFT_OUT[sample]}
        slim = (name for name in source if name.startswith("project/slim/"))
        files |= {name.replace("project/slim", "docker"): source[name] for name in slim}
    else:
        names = (name for name in rendered if delivered.is_among(name, IN_ANY_REPOSITORY))
        files = {name: rendered[name] for name in names if name != OF_THE_SCAFFOLD}
    files["tfsm/__main__.py"] = source["__main__.py"]
    files[delivered.ARCHIVE] = _archive(source)
    if commit:
        files[delivered.COMMIT] = f"{commit}\n".encode()
    return files | {delivered.LIST: delivered.listing(files, sample)}


def _archive(source: dict[str, bytes]) -> bytes:
    """The same bytes on every machine, as cruft compares them: no compression and no dates."""
    members = {f"tfsm/{name}": content for name, content in source.items()}
    members[".ignore"] = b"*\n"  # keeps ruff and searches out, also where there is no git
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            member = zipfile.ZipInfo(name)
            member.create_system, member.external_attr = 3, 0o100644 << 16
            archive.writestr(member, content)
    return stream.getvalue()
