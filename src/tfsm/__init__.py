"""Run and debug SageMaker training jobs."""

__all__ = ["__version__"]
__version__ = "0.4.0"

OPENER = ""  # the tfsm/ of the project whose archive this came from, which sets it
