"""A project's own files: tfsm.toml, its requirements and image, its runs and environments."""
