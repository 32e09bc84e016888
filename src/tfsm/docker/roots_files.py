"""Delete a folder with root's files in it, as a container leaves them when it is killed."""

import shutil
from pathlib import Path

from tfsm.common import STATE
from tfsm.docker import client
from tfsm.hook.protocol import diagnostics

LAST_IMAGE = Path(STATE, "last-image")  # holds the id of an image that is at hand


def delete(project: Path, folder: Path) -> None:
    try:
        shutil.rmtree(folder)
    except PermissionError:
        image = project / LAST_IMAGE
        if not (image.exists() and _give_back(folder, image.read_text(encoding="utf-8"))):
            raise
        shutil.rmtree(folder)


def _give_back(folder: Path, image: str) -> bool:
    """Give root's files in the folder to the folder's owner. Only a container may."""
    source = f"source={folder}".replace('"', '""')  # the option is a line of CSV
    ok, text = client.capture(
        *("docker", "run", "--rm", "--network=none", "--user=0", "--entrypoint=chown"),
        *(f'--mount=type=bind,"{source}",target=/folder', image),
        *("--recursive", "--no-dereference", "--from=0", "--reference=/folder", "/folder"),
    )
    if not ok:
        diagnostics.note(f"Could not take back root's files in {folder}", ChildProcessError(text))
    return ok
