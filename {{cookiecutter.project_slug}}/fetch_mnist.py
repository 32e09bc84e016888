"""Fetch the full MNIST set, as `python tfsm data` does. Delete this file with the sample."""

import hashlib
import http.client
import os
import sys
import tempfile
import urllib.request
from pathlib import Path

URL = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/mnist.npz"
SHA256 = "731c5ac602752760c8e48fbffcf8c3b850d9dc2a2aedcf2cc48468fc17b673d1"
MEGABYTE = 1_000_000
MAX_MEGABYTES = 20  # the set has 11.5


def fetch(project: Path, url: str | None) -> int:
    target = project / "data" / "mnist-full.npz"
    if not (target.exists() and is_mnist(target.read_bytes())):
        if not is_mnist(content := download(url or URL)):
            sys.exit(
                f"The download from {url or URL} has the wrong checksum, so it was dropped. "
                "Try again, or give a mirror with --url."
            )
        target.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            Path(scratch, target.name).write_bytes(content)
            Path(scratch, target.name).replace(target)
    print(f"The full set is in {target}, and the script now trains on it.", file=sys.stderr)
    return 0


def is_mnist(content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == SHA256


def download(url: str) -> bytes:
    content, patience = b"", float(os.environ.get("TFSM_TIMEOUT_DOWNLOAD") or 30)
    try:
        with urllib.request.urlopen(url, timeout=patience) as response:
            while len(content) < MAX_MEGABYTES * MEGABYTE and (part := response.read(MEGABYTE)):
                content += part
                print(f"Fetched {len(content) / MEGABYTE:.1f} MB.", file=sys.stderr)
    except (OSError, ValueError, http.client.HTTPException) as error:
        sys.exit(
            f"Cannot fetch {url}: {getattr(error, 'reason', error)}. Check the network, or give "
            "a mirror with --url. The shipped sample still works."
        )
    return content
