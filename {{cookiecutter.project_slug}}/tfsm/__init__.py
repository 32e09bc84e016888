"""Run and debug SageMaker training jobs. `cruft update` replaces this folder."""
