"""`tfsm data`: fetch the full MNIST set. Delete this file when you drop the sample."""

import hashlib
import http.client
import urllib.request
from pathlib import Path

from filelock import FileLock

from tfsm.common import STATE
from tfsm.common.errors import TfsmError
from tfsm.hook.protocol import timeouts
from tfsm.hook.protocol.console import say

URL = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/mnist.npz"
SHA256 = "731c5ac602752760c8e48fbffcf8c3b850d9dc2a2aedcf2cc48468fc17b673d1"
MEGABYTE = 1_000_000
MAX_MEGABYTES = 20  # the set has 11.5


def fetch(project: Path, url: str | None) -> int:
    target = project / "data" / "mnist-full.npz"
    partial = project / STATE / "mnist.partial"
    for folder in (target.parent, partial.parent):
        folder.mkdir(exist_ok=True)
    with FileLock(partial.with_suffix(".lock")):
        if not _is_mnist(target):
            try:
                _download(url or URL, partial)
                if not _is_mnist(partial):
                    raise TfsmError(
                        f"The download from {url or URL} has the wrong checksum, so it was "
                        "dropped. Try again, or give a mirror with --url."
                    )
                partial.replace(target)
            finally:
                partial.unlink(missing_ok=True)
    say(f"The full set is in {target}, and the script now trains on it.")
    return 0


def _is_mnist(file: Path) -> bool:
    return file.exists() and hashlib.sha256(file.read_bytes()).hexdigest() == SHA256


def _download(url: str, file: Path) -> None:
    patience = timeouts.seconds("download")
    try:
        with urllib.request.urlopen(url, timeout=patience) as response, file.open("wb") as stream:
            total = int(response.headers.get("Content-Length") or 0)
            while stream.tell() < MAX_MEGABYTES * MEGABYTE and stream.write(
                response.read(MEGABYTE)
            ):
                of_total = f" of {total / MEGABYTE:.1f}" if total else ""
                say(f"Fetched {stream.tell() / MEGABYTE:.1f}{of_total} MB.")
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise TfsmError(
            f"Cannot fetch {url}: {getattr(error, 'reason', error)}. Check the network and the "
            "disk, or give a mirror with --url. The shipped sample still works."
        ) from None
