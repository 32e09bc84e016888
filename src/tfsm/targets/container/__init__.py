"""SageMaker local mode."""
