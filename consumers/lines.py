"""Compiled passes over text, which numpy would take several times as long for."""

import numpy as np

from online_lr.utils.arrays import Array
from online_lr.utils.jit import kernel

NEWLINE = ord("\n")


def count(data: bytes) -> int:
    return data.count(b"\n") if len(data) < 4000 else _count(np.frombuffer(data, np.uint8))


def spans(data: bytes) -> tuple[Array, Array, Array]:
    """The text as a buffer, and each line's start and its size without the newline."""
    ends = np.flatnonzero((buffer := np.frombuffer(data, np.uint8)) == NEWLINE)
    starts = np.concatenate([[0], ends + 1])[:-1]
    return buffer, starts, ends - starts


def gather(buffer: Array, starts: Array, sizes: Array, for_newline: bytes = b" ") -> bytes:
    """These parts of a buffer, each as one line. A size of -1 is an empty one."""
    if len(sizes) < 10:
        parts = zip(starts.tolist(), sizes.tolist(), strict=True)
        lines = [buffer.data[at : at + max(size, 0)].tobytes() for at, size in parts]
        return b"".join([line.replace(b"\n", for_newline) + b"\n" for line in lines])
    sizes = np.maximum(sizes, 0)
    text = np.empty(sizes.sum() + len(sizes), np.uint8)
    _gather(buffer, np.array(starts), sizes, ord(for_newline), text)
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
