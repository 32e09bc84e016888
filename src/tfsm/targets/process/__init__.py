"""The launcher's own process, with no Docker."""
