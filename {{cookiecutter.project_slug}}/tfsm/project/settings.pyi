"""For editors and linters, which cannot look into tfsm.zip."""

from pathlib import Path
from typing import Any

def load(project: Path, *, require_data: bool = True) -> Any: ...
