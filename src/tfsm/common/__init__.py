"""What every room of the launcher may use."""

from pathlib import Path

from tfsm import OPENER

PACKAGE = Path(__file__).resolve().parent.parent  # the tool's source
STARTED = Path(OPENER or PACKAGE)  # the folder whose __main__.py starts it
STATE = ".tfsm"  # the folder in a project that only the tool writes to
UNPACKED = f"{STATE}/tool"  # where a project's tfsm/__init__.py puts each version's source
