"""The search of a pipeline for the element that fails."""

from __future__ import annotations

from ..shared import timeouts
from ..steps import errors

SEARCH_SECONDS = timeouts.seconds("search")
fail_again_eagerly = errors.fail_again_in_pipeline
