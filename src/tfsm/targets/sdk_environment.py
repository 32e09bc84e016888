"""Environment variables that keep the SDK from calling out."""

import os
from pathlib import Path

CONFIG = """\
SchemaVersion: '1.0'
SageMaker:
  PythonSDK:
    Modules:
      TelemetryOptOut: true
"""


def without_telemetry(scratch: Path) -> dict[str, str]:
    file = scratch / "sagemaker-config.yaml"
    file.write_text(CONFIG, encoding="utf-8")
    return {"SAGEMAKER_USER_CONFIG_OVERRIDE": str(file)}


def offline(scratch: Path) -> dict[str, str]:
    """The SDK insists on a region, though it then has no credentials to use there."""
    quiet = without_telemetry(scratch)
    return quiet | {
        "SAGEMAKER_ADMIN_CONFIG_OVERRIDE": quiet["SAGEMAKER_USER_CONFIG_OVERRIDE"],
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_DEFAULT_REGION": "us-east-1",
    }
