"""The user's pip settings, so that downloads and image builds use the same index."""

import ast
import functools
import subprocess

from tfsm.common import not_pydevd


@functools.cache
def read() -> dict[str, str]:
    listing = subprocess.run(
        not_pydevd.command("pip", "config", "list"), capture_output=True, text=True
    ).stdout
    entries = dict(line.split("=", 1) for line in listing.splitlines() if "=" in line)
    return {
        key.removeprefix(section): ast.literal_eval(value)
        for section in ("global.", "install.", ":env:.")  # later ones win
        for key, value in entries.items()
        if key.startswith(section)
    }


def build_arguments() -> dict[str, str]:
    """The settings that name the index, as the variables that pip reads in an image build."""
    keys = [key for key in ("index-url", "extra-index-url", "trusted-host") if key in read()]
    return {"PIP_" + key.upper().replace("-", "_"): read()[key] for key in keys}
