"""Recognise files, and make changes to them durable."""

import hashlib
import os
from pathlib import Path

WITNESS_BYTES = 1024


def witnesses(descriptor: int, offset: int) -> tuple[bytes, bytes]:
    """The bytes by which a file is known again: its first, and those just before `offset`."""
    size = min(offset, WITNESS_BYTES)
    return os.pread(descriptor, size, 0), os.pread(descriptor, size, offset - size)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def same_file(one: str, other: str) -> bool:
    if os.path.exists(one) and os.path.exists(other):
        return os.path.samefile(one, other) and os.path.isfile(one)
    return os.path.realpath(one) == os.path.realpath(other)


def sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
