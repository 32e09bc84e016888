"""The failures that `cli` turns into a message and an exit status."""


class TfsmError(Exception):
    """Its text names the cause and the fix."""

    status = 1


class UsageError(TfsmError):
    """Bad settings or arguments."""

    status = 2


class Rerun(Exception):
    """The user has pressed Restart: end this run, and start the same one again."""
