"""Retire a line of tfsm.toml that an earlier release wrote, and that its user never chose."""

import re

from tfsm.project.schema import DECLARED

# With the comment that came with it, so that the same line stays if a user types it.
CHECKPOINTS = re.compile(
    rb"""(?m)^# Kept between runs: /opt/ml/checkpoints[^\r\n]*(\r?\n)"""
    rb"""checkpoints *= *["']checkpoints["'](?= *\r?$)"""
)


def retired(content: bytes) -> bytes:
    comment = f"# {DECLARED['checkpoints'].comment}".encode()
    return CHECKPOINTS.sub(lambda found: comment + found[1] + b'checkpoints = ""', content)
