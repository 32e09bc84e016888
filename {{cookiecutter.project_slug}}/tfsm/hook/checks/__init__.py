"""Causes of failure that the hook finds by itself, each a function that gives a Finding."""
