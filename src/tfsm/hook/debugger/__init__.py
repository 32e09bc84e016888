"""Attach the debugger, decide where it stops, and shape what it shows."""
