"""Show a job's log as a local run's: with local paths, and without the SDK's start-up script."""

import re
from dataclasses import dataclass, field

from tfsm.ide import mappings
from tfsm.project.schema import Settings
from tfsm.targets.transcript import replaced

# Jobs that earlier releases started ran that script. It prints the whole environment.
SDK_BEGINS = "Starting training script"
SDK_HANDS_OVER = "Executing command: "
SDK_LATER = re.compile(r"\++ |Training Container Execution Completed|An error occurred with exit")


@dataclass(frozen=True)
class Style:
    paths: dict[bytes, bytes] = field(default_factory=dict)
    verbose: bool = False

    @classmethod
    def of(cls, settings: Settings, verbose: bool) -> "Style":
        return cls(mappings.in_tracebacks(settings), verbose)


class Stream:
    """One host's."""

    def __init__(self, label: str, style: Style) -> None:
        self.position: dict[str, str] = {}
        self._label, self._style = label, style
        self._is_of_sdk: bool | None = False if style.verbose else None
        self._has_handed_over = False

    def shown(self, message: str) -> bytes:
        lines = [f"{self._label}{line}\n" for line in message.split("\n") if self._shows(line)]
        return b"".join(replaced(["".join(lines).encode(errors="replace")], self._style.paths))

    def _shows(self, line: str) -> bool:
        if self._is_of_sdk is None:
            self._is_of_sdk = line == SDK_BEGINS
        if not self._is_of_sdk:
            return True
        if self._has_handed_over:
            return not SDK_LATER.match(line)
        self._has_handed_over = line.startswith((SDK_HANDS_OVER, "Traceback "))
        return line.startswith(("ERROR", "Traceback "))
