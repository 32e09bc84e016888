"""Training steps, and where they come from."""
