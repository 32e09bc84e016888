"""Findings on their way out, and the `tfsm` object at a stop."""
