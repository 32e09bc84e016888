"""What the features for TensorFlow add to a run. It is empty until the script imports that."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from types import FrameType
from typing import Optional

# TensorFlow reports errors from C++, without Python frames. Given such an error, this tries to
# give the same failure as raised in the user's code.
OriginFinder = Callable[[BaseException], Optional[BaseException]]


@dataclass
class Extras:
    # Each says whether a breakpoint in this frame must be passed over just now.
    reasons_to_hide: list[Callable[[FrameType], bool]] = field(default_factory=list)
    # The same, where the reason is that a graph is being built and has no values yet.
    reasons_for_no_values: list[Callable[[FrameType], bool]] = field(default_factory=list)
    # Each makes a value that the Variables pane shows at a stop, unless it gives None.
    locals: dict[str, Callable[[], object]] = field(default_factory=dict)
    around_stops: list[Callable[[], AbstractContextManager[None]]] = field(default_factory=list)
    # For each request of the IDE's at a stop, given the frame that has stopped.
    around_requests: list[Callable[[FrameType], AbstractContextManager[None]]] = field(
        default_factory=list
    )
    origin_finders: list[OriginFinder] = field(default_factory=list)
    # Reports an uncaught error as a finding, with a stop, if it can. It gives the first line.
    explain: Callable[[BaseException], str] = lambda _: ""
    on_keras: list[Callable[[], None]] = field(default_factory=list)  # once it is imported
    at_script_end: list[Callable[[], None]] = field(default_factory=list)
    # Once its threads and exit handlers have ended too. Each is told whether it has failed.
    at_exit: list[Callable[[bool], None]] = field(default_factory=list)
