"""Tell the well-known files that hold a password or a private key."""

import os
import re
from pathlib import Path

from tfsm.hook.protocol.diagnostics import swallowed

# Matched against the end of a path. A folder among them is left out whole.
NAMES = re.compile(
    r"""(?ix)(^|/)(
        \.(aws|azure|gnupg|kaggle|kube|oci|ssh|modal\.toml|comet\.config|databrickscfg)
        | \.(boto|s3cfg|dockercfg|git-credentials|htpasswd|npmrc|pgpass|pypirc|my\.cnf|vault-token)
        | [._]netrc | \.envrc | [^/]*\.env | \.env[._-](?!example$|sample$|template$)[^/]*
        | id_(rsa|dsa|ecdsa|ed25519)([_-][\w-]*)? | [^/]*\.(p12|pfx|jks|keystore|ppk|kdbx)
        | [^/]*\.tfstate(\.backup)? | kubeconfig | rclone\.conf | (kaggle|token)\.json
        | \.?(secrets?|credentials)\.(json|ya?ml|toml|ini|cfg|csv|txt)
        | (client[_-]secret|service[_-]?account)[^/]*\.json
        | application_default_credentials\.json | [^/]*accesskeys\.csv | rootkey\.csv
        | \.docker/config\.json | \.config/(gcloud|gh) | \.dvc/config\.local
        | \.?huggingface/(token|stored_tokens)
    )$"""
)
KEY_OR_CERTIFICATE = (".pem", ".key")
PRIVATE = b"PRIVATE KEY-----"
PUBLIC = re.compile(rb"-----BEGIN (CERTIFICATE|(RSA )?PUBLIC KEY)-----")
LARGEST_KEY = 2**13  # bytes, of a cloud account's key in JSON, which may have any name


def has_such_a_name(path: Path) -> bool:
    """A certificate is no secret, and a job may need it to reach a database."""
    if path.suffix.lower() in KEY_OR_CERTIFICATE and os.path.isfile(path):
        content = _start(path)
        return PRIVATE in content or not PUBLIC.search(content)
    return bool(NAMES.search(f"{path.parent.name}/{path.name}"))


def is_one(path: Path) -> bool:
    """Also by what it holds, or by where it leads."""
    if path.is_symlink():
        target = Path(os.path.realpath(path))
        if has_such_a_name(target) or has_such_a_name(target.parent):
            return True
    if has_such_a_name(path):
        return True
    may_be_key = path.suffix in (".json", "") and os.path.isfile(path)
    return may_be_key and path.stat().st_size < LARGEST_KEY and _holds_a_key(_start(path))


def _holds_a_key(content: bytes) -> bool:
    return PRIVATE in content or bool(re.search(rb"(?im)^aws_secret_access_key *=\s*\w", content))


def _start(file: Path) -> bytes:
    with swallowed("look for a key in a file", OSError), file.open("rb") as stream:
        return stream.read(2**20)
    return b""
