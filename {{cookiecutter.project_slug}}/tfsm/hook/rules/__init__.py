"""Causes of failure that the hook finds by itself, each a function from Facts to a Finding."""
