"""Compiled passes over text, which numpy would take several times as long for."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from consumers.jit import kernel

Array: TypeAlias = NDArray[Any]

NEWLINE = ord("\n")


def count(data: bytes) -> int:
    return _count(np.frombuffer(data, np.uint8))


def bounds(data: bytes) -> Array:
    """Line i is `data[bounds[i]:bounds[i + 1]]`."""
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == NEWLINE)
    return np.concatenate([[0], ends + 1])


def gather(buffer: Array, starts: Array, sizes: Array, for_newline: bytes = b" ") -> bytes:
    """These parts of a buffer, each as one line."""
    starts, sizes = np.array(starts), np.maximum(sizes, 0)
    text = np.empty(sizes.sum() + len(sizes), np.uint8)
    _gather(buffer, starts, sizes, ord(for_newline), text)
    return text.tobytes()


@kernel
def _count(text: Array) -> int:
    total = 0
    for start in range(0, len(text), 1 << 15):
        part, found = text[start : start + (1 << 15)], np.uint16(0)  # Narrow sums go 32 at a time.
        for i in range(len(part)):
            found = np.uint16(found + (part[i] == NEWLINE))
        total += int(found)
    return total


@kernel
def _gather(buffer: Array, starts: Array, sizes: Array, for_newline: int, text: Array) -> None:
    at = 0
    for i in range(len(starts)):
        source, line = buffer[starts[i] :], text[at:]
        for j in range(sizes[i]):
            line[j] = for_newline if source[j] == NEWLINE else source[j]
        line[sizes[i]] = NEWLINE
        at += sizes[i] + 1
