"""Run a step again in a sandbox, and undo it."""
