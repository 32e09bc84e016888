"""Run and debug SageMaker training jobs. `tfsm update` replaces this folder."""

__all__ = ["__version__"]
__version__ = "0.4.0"
