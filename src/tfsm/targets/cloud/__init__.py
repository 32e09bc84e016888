"""A managed SageMaker training job."""
