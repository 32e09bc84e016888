"""A replay runs the script's top again, and must not report to a tracker, a chat or a bucket.

The network is cut off elsewhere. This lets the script get past its reports all the same.
"""

from __future__ import annotations

import email.message
import functools
import io
import os
import re
import sys
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from ..adapters import patches
from ..protocol.console import say_once
from ..protocol.job import Job

TRACKERS = {
    "WANDB_MODE": "disabled",
    "NEPTUNE_MODE": "debug",
    "COMET_START_ONLINE": "0",
    "CLEARML_OFFLINE_MODE": "1",
    "HF_HUB_OFFLINE": "1",
}
READING = ("GET", "HEAD")
SENDING_TO_AWS = ("Put", "Publish", "Send", "Delete")
ANSWER = b"{}"
HINT = (
    "A replay has no network, so that it sends nothing twice. If the script must download "
    "something, put that in a channel or the image, or add --online."
)


def begin(job: Job) -> dict[str, Callable[[], None]]:
    """Give what to do once each library has been imported."""
    os.environ.update(TRACKERS)
    runs = os.path.join(job.input_dir, "mlflow.db")
    os.environ["MLFLOW_TRACKING_URI"] = os.environ["MLFLOW_REGISTRY_URI"] = f"sqlite:///{runs}"
    senders: dict[str, tuple[str, str, patches.Wrapper]] = {
        "urllib.request": ("OpenerDirector", "open", _urllib),
        "requests": ("Session", "send", _requests),
        "botocore.client": ("BaseClient", "_make_api_call", _botocore),
    }
    return {name: functools.partial(_patch, name, *parts) for name, parts in senders.items()}


def hint(error: BaseException) -> str:
    """Libraries wrap a failed connection in errors of their own."""
    causes = [error]
    for cause in causes:  # which grows
        if re.search("Connection|gaierror|URLError|NoCredentials", type(cause).__name__):
            return HINT
        causes += [c for c in (cause.__cause__, cause.__context__) if c and c not in causes]
    return ""


def _patch(module: str, owner: str, name: str, wrapper: patches.Wrapper) -> None:
    with patches.feature(f"passing over what {module} sends"):
        patches.wrap(getattr(sys.modules[module], owner), name, wrapper)


def _drop(what: str) -> None:
    say_once(f"A replay sends nothing: {what} was passed over.")


def _urllib(original: Any, opener: Any, request: Any, data: Any = None, *a: Any, **k: Any) -> Any:
    is_text = isinstance(request, str)
    if data is None and (is_text or request.get_method() in READING):
        return original(opener, request, data, *a, **k)
    address = request if is_text else request.full_url
    _drop(f"a request to {urlsplit(address).hostname}")
    response = sys.modules["urllib.response"]
    return response.addinfourl(io.BytesIO(ANSWER), email.message.Message(), address, 200)


def _requests(original: Any, session: Any, request: Any, **keywords: Any) -> Any:
    if request.method in READING:
        return original(session, request, **keywords)
    _drop(f"a request to {urlsplit(request.url).hostname}")
    response = sys.modules["requests"].Response()
    response.status_code, response.raw = 200, io.BytesIO(ANSWER)
    response.url, response.request = request.url, request
    return response


def _botocore(original: Any, client: Any, operation: str, parameters: Any) -> Any:
    if not operation.startswith(SENDING_TO_AWS):
        return original(client, operation, parameters)
    _drop(f"AWS's {operation}")
    return {"ResponseMetadata": {"HTTPStatusCode": 200}}
