"""Run a step again, and undo it."""
