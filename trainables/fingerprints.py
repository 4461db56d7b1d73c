"""Names that come from content: 16 hexadecimal digits of SHA-256."""

import hashlib
import json
from pathlib import Path

DIGITS = 16


def fingerprint(*values: object) -> str:
    """Name anything that JSON can hold."""
    return fingerprint_bytes(json.dumps(values, sort_keys=True).encode())


def fingerprint_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:DIGITS]


def fingerprint_file(path: str | Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGITS]
